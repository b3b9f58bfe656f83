"""`OrtValue` and `IOBinding`, which read and write the caller's own memory."""

import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest

import olc

Model = Callable[[str], Path]
X = np.array([[1, 0], [0, 1], [1, 1]], np.float32)
Y = [[1, 2], [3, 4], [4, 6]]
both = pytest.mark.parametrize("ort", [olc, onnxruntime])


@both
def test_a_value_shares_its_array(ort: Any) -> None:
    array = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(array)
    facts = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes()
    assert facts == ([3, 2], "tensor(float)", 1, 24)
    assert (value.data_ptr(), value.device_name()) == (array.ctypes.data, "cpu")
    assert value.is_tensor() and value.has_value() and not value.is_tensor_sequence()
    value.update_inplace(2 * X)
    assert array.tolist() == value.numpy().tolist() == (2 * X).tolist()


@both
def test_values_go_in_and_come_out(dense: Path, ort: Any) -> None:
    session = ort.InferenceSession(dense)
    feed = {"x": ort.OrtValue.ortvalue_from_numpy(X)}
    assert session.run(None, feed)[0].tolist() == Y
    assert session.run_with_ort_values(None, feed)[0].numpy().tolist() == Y


@both
def test_each_way_to_bind(dense: Path, ort: Any) -> None:
    session = ort.InferenceSession(dense)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == Y

    x, y = X.copy(), np.zeros_like(X)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, 1, y.shape, y.ctypes.data)
    x *= 2
    session.run_with_iobinding(binding)
    assert (y / 2).tolist() == Y and binding.get_outputs()[0].data_ptr() == y.ctypes.data

    value = ort.OrtValue.ortvalue_from_shape_and_type([3, 2], np.float32)
    binding.bind_ortvalue_input("x", ort.OrtValue.ortvalue_from_numpy(X))
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert value.numpy().tolist() == Y


def test_a_bound_output_is_not_copied(dense: Path) -> None:
    session = olc.InferenceSession(dense)
    x, y = np.ones((4000, 2), np.float32), np.zeros((4000, 2), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", olc.OrtValue.ortvalue_from_numpy(y))
    tracemalloc.start()
    session.run_with_iobinding(binding)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes / 4 and (y == [4, 6]).all()
    # The session has let go of the array.
    session.run(None, {"x": 2 * x})
    assert (y == [4, 6]).all()


@pytest.mark.parametrize("shift", [0, 1, 37])
@pytest.mark.parametrize("state", [{}, {"x": "y"}])
def test_an_output_may_overlap_an_input(model: Model, shift: int, state: dict[str, str]) -> None:
    path = model("(float[40, 40] x) => (float[40, 40] y) {y = Transpose(x)}")
    session = olc.InferenceSession(path, state=state)
    memory = np.arange(2000, dtype=np.float32)
    x, y = (memory[start : start + 1600].reshape(40, 40) for start in [0, shift])
    expected = x.T.copy()
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(
    "shape, dtype", [((2, 2), "f4"), ((4, 2), "f4"), ((6,), "f4"), ((3, 2), "i4")]
)
def test_an_output_must_fit_what_it_is_bound_to(dense: Path, shape: Any, dtype: str) -> None:
    session = olc.InferenceSession(dense)
    memory = np.full(20, 9, dtype)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", "cpu", 0, memory.dtype, shape, memory.ctypes.data)
    with pytest.raises(olc.InvalidArgument, match=r'"y" is float32\[3, 2\], and is bound to'):
        session.run_with_iobinding(binding)
    assert (memory[np.prod(shape) :] == 9).all()


def test_bad_bindings(dense: Path) -> None:
    session = olc.InferenceSession(dense)
    binding = session.io_binding()
    frozen = olc.OrtValue.ortvalue_from_numpy(np.frombuffer(bytes(24), np.float32))
    calls: list[tuple[Callable[[], object], str]] = [
        (lambda: session.run_with_iobinding(binding), "At least one output"),
        (lambda: binding.bind_output("z"), "Invalid output name"),
        (lambda: binding.bind_output("y", "cuda"), "cuda"),
        (lambda: binding.bind_input("x", "cpu", 0, np.float32, [1, 2], 0), "address 0"),
        (lambda: binding.bind_ortvalue_output("y", frozen), "read-only"),
    ]
    for call, message in calls:
        with pytest.raises(olc.InvalidArgument, match=message):
            call()
