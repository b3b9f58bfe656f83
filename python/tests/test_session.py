"""What a session does beyond ONNX Runtime's."""

import itertools
import multiprocessing
import sys
import threading
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import olc

Model = Callable[[str], Path]


def test_a_contiguous_input_is_not_copied(model: Model) -> None:
    session = olc.InferenceSession(model("(float[N] x) => (float[1] y) {y = ReduceMax(x)}"))
    x = np.arange(1 << 20, dtype=np.float32)
    x.flags.writeable = False

    def allocated(array: Any) -> int:
        tracemalloc.start()
        assert session.run(None, {"x": array}) == [x[-1]]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert allocated(x) < 10_000 < x.nbytes <= allocated(x[::-1])


def test_outputs_are_the_callers_own(dense: Path) -> None:
    session = olc.InferenceSession(dense)
    [first], [second] = (session.run(None, {"x": [[n, 0]]}) for n in [1, 2])
    del session
    first += 10
    assert (first.tolist(), second.tolist()) == ([[11, 12]], [[2, 4]])


def test_python_runs_while_the_model_does(endless: Path, request: pytest.FixtureRequest) -> None:
    session = olc.InferenceSession(endless)
    order: list[str] = []
    # No thread is now made to give up the GIL, so this one goes on only if the other releases it.
    interval = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1000)

    def work() -> None:
        while not order:
            session.run(None, {"steps": 100_000, "x": [1]})
            if (runs := next(counter)) > 1000:
                order.append(f"{runs} runs held the GIL")

    counter = itertools.count()
    thread = threading.Thread(target=work)
    thread.start()
    order.append("released")
    thread.join()
    assert order == ["released"]


def test_large_outputs_are_the_callers_own_too(dense: Path) -> None:
    session = olc.InferenceSession(dense)
    kept = []
    for n, rows in enumerate([100_000, 100_000, 3_000_000, 10, 100_000, 100_000, 90_000]):
        [y] = session.run(None, {"x": np.full((rows, 2), n, np.float32)})
        kept += [(n, y)] if n % 2 else []
    del session
    for n, y in kept:
        y += 1
        assert (y == [4 * n + 1, 6 * n + 1]).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.needs("unix")
def test_a_forked_process_can_run_a_session(dense: Path) -> None:
    session = olc.InferenceSession(dense, olc.SessionOptions(intra_op_num_threads=3))
    x = np.ones((200_000, 2), np.float32)

    def check() -> None:
        assert (session.run(None, {"x": x})[0] == [4, 6]).all()

    check()
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_forms_of_a_scalar(model: Model) -> None:
    session = olc.InferenceSession(model("(int64 k) => (int64 y) {y = Neg(k)}"))
    for k in [3, np.int64(3), np.array([3]), np.array(3, ">i8")]:
        np.testing.assert_array_equal(session.run(None, {"k": k})[0], np.array(-3), strict=True)


def test_forms_of_a_string(model: Model) -> None:
    session = olc.InferenceSession(model("(string[1] x) => (string[1] y) {y = Identity(x)}"))
    for x in [["é".encode()], np.array(["é".encode()]), np.array(["é"], "T")]:
        assert session.run(None, {"x": x})[0].tolist() == ["é"]
    bad: list[tuple[Any, str]] = [(["a\0b"], "NUL"), ([b"\xff"], "UTF-8"), (np.ones(1), "float64")]
    for x, message in [*bad, ([["a"], []], "not a tensor"), (None, "not a tensor")]:
        with pytest.raises(olc.InvalidArgument, match=message):
            session.run(None, {"x": x})


@pytest.mark.parametrize(
    "name, code, dtype",
    [("bfloat16", 16, "bfloat16"), ("float8e4m3fn", 17, "float8_e4m3fn"), ("int4", 22, "int4")],
)
def test_types_that_numpy_lacks(model: Model, name: str, code: int, dtype: str) -> None:
    session = olc.InferenceSession(
        model(f"""({name}[1, N] x) => (float[1, N] wide, {name}[1, N] y) {{
            wide = Cast<to = 1>(x)
            negated = Neg(wide)
            y = Cast<to = {code}>(negated)
        }}""")
    )
    x = np.array([[1, -2, 7]]).astype(getattr(ml_dtypes, dtype))
    wide, y = session.run(None, {"x": x})
    assert session.get_inputs()[0].type == f"tensor({name})"
    assert (wide.tolist(), y.dtype, y.tolist()) == ([[1, -2, 7]], x.dtype, [[-1, 2, -7]])


def test_each_run_takes_the_next_seed(model: Model) -> None:
    path = model("() => (float[4] y) {y = RandomUniform<shape = [4]>()}")
    first, second = (olc.InferenceSession(path, olc.SessionOptions(seed=seed)) for seed in [5, 6])
    runs = [session.run(None, {})[0].tolist() for session in [first, first, second]]
    assert runs[0] != runs[1] == runs[2]


def test_options_pin_shapes_and_values(model: Model, cpus: list[str]) -> None:
    path = model("""(float[N, M] x, float[1] bias, float[1] scale) => (float[N, M] y)
        <float[1] scale = {2}> {scaled = Mul(x, scale) y = Add(scaled, bias)}""")
    session = olc.InferenceSession(path, dims={"N": 1}, constants={"bias": 10}, cpu=cpus[-1])
    assert session.get_inputs() == [olc.NodeArg("x", "tensor(float)", [1, "M"])]
    assert session.run(None, {"x": [[1, 2]]})[0].tolist() == [[12, 14]]
    with pytest.raises(olc.InvalidArgument, match="compiled in"):
        session.run(None, {"x": [[1, 2]], "bias": [3]})
    session = olc.InferenceSession(path, input_shapes={"x": [2, 1]}, constants={"scale": [3.0]})
    assert session.run(None, {"x": [[1], [2]], "bias": [0]})[0].tolist() == [[3], [6]]


def test_a_dimension_keeps_to_its_range(model: Model) -> None:
    path = model("(float[N, M] x) => (float[N, M] y) {y = Relu(x)}")
    session = olc.InferenceSession(path, dims={"N": (1, 2), "M": (None, 3)})
    assert session.run(None, {"x": [[1, -2, 3]]})[0].tolist() == [[1, 0, 3]]
    with pytest.raises(olc.InvalidArgument, match=r"from 1 to 2, not 3\n  given: \[3, 1\]"):
        session.run(None, {"x": [[1], [2], [3]]})


@pytest.mark.parametrize(
    "options, error, message",
    [
        ({"dims": {"columns": 1}}, olc.InvalidArgument, 'no open dimension "columns"'),
        ({"dims": {"rows": -1}}, olc.InvalidArgument, '"rows" cannot be -1'),
        ({"dims": {"rows": (4, 2)}}, olc.InvalidArgument, '"rows" is empty'),
        ({"dims": {"rows": (1, 2, 3)}}, olc.InvalidArgument, "a least and a greatest size"),
        ({"cpu": "z80"}, olc.InvalidArgument, "z80"),
        ({"precision": "low"}, olc.InvalidArgument, 'precision must be "exact" or "bf16"'),
        ({"constants": {"x": 1j}}, olc.InvalidArgument, "complex128"),
        ({"weights": "w"}, olc.InvalidArgument, "shared library"),
        ({"dim": {}}, TypeError, "'dim'"),
        ({"sess_options": 1}, TypeError, "olc.SessionOptions"),
    ],
)
def test_bad_options(dense: Path, options: Any, error: type[Exception], message: str) -> None:
    with pytest.raises(error, match=message):
        olc.InferenceSession(dense, **options)


def test_bad_models(model: Model, tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        olc.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(olc.InvalidGraph, match="folder"):
        olc.InferenceSession(tmp_path)
    with pytest.raises(olc.InvalidGraph, match="not an ONNX model"):
        olc.InferenceSession(b"junk")
    with pytest.raises(olc.Unsupported, match="Unheard"):
        olc.InferenceSession(model("(float[1] x) => (float[1] y) {y = Unheard(x)}"))
    with pytest.raises(TypeError, match="not int"):
        olc.InferenceSession(3)  # type: ignore[arg-type]


def test_an_index_out_of_range(model: Model) -> None:
    session = olc.InferenceSession(model("(float[N] x, int64 i) => (float y) {y = Gather(x, i)}"))
    with pytest.raises(olc.InvalidArgument, match="Gather"):
        session.run(None, {"x": [1, 2], "i": 2})


def test_another_provider_draws_a_warning(dense: Path) -> None:
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = olc.InferenceSession(dense, providers=["CUDAExecutionProvider"])
    assert session.get_providers() == olc.get_available_providers()
