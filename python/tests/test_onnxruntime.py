"""The same calls give the same answers as in ONNX Runtime."""

import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest

import olc

Model = Callable[[str], Path]
DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"
IRIS = Path(__file__).parents[2] / "examples/iris/iris.onnx"
SEVERAL = """(float[N, ?] x, int64 k) => (float[?, ?] y, int64 z, float[M, Q] w, float[] flat) {
    y = Relu(x)
    z = Neg(k)
    w = Neg(x)
    flat = Flatten<axis = 0>(x)
}"""
X = np.array([[1, -2, 3], [-4, 5, 6]], np.float32)
K = np.array(7)


def ports(session: Any) -> list[tuple[str, str, list[Any]]]:
    return [(arg.name, arg.type, arg.shape) for arg in session.get_inputs() + session.get_outputs()]


def assert_same(found: Any, expected: Any) -> None:
    assert type(found) is type(expected)
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        assert found == pytest.approx(expected, abs=1e-6)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6, strict=True)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def compare(path: Path, *feeds: dict[str, Any], names: Any = None) -> None:
    ours, theirs = olc.InferenceSession(path), onnxruntime.InferenceSession(path)
    assert ports(ours) == ports(theirs)
    for feed in feeds:
        assert_same(ours.run(names, feed), theirs.run(names, feed))


def test_a_program_changes_only_its_import() -> None:
    def program(ort: Any) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 2
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_free_dimension_override_by_name("batch", 3)
        options.add_free_dimension_override_by_name("absent", 1)
        providers = [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})]
        session = ort.InferenceSession(
            DIGITS.read_bytes(), sess_options=options, providers=providers
        )
        pixels = np.random.default_rng(0).uniform(0, 16, session.get_inputs()[0].shape)
        outputs = session.run(None, {"pixels": pixels.astype(np.float32)}, ort.RunOptions())
        return (ports(session), session.get_providers()), outputs

    (facts, outputs), (expected_facts, expected) = program(olc), program(onnxruntime)
    assert facts == expected_facts
    assert_same(outputs, expected)


@pytest.mark.parametrize("names", [None, [], ["z"], ("w", "y"), ["z", "z"]])
def test_outputs_are_chosen_by_name(model: Model, names: Any) -> None:
    compare(model(SEVERAL), {"k": K, "x": X}, names=names)


def test_inputs_of_any_layout(model: Model) -> None:
    odd = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3)
    layouts = [X.T, X[:, ::-2], np.broadcast_to(X[0], (4, 3)), X[:0], odd, [[1, 2.5]], list(X)]
    compare(model(SEVERAL), *({"x": x, "k": K} for x in layouts))


@pytest.mark.parametrize(
    "dtype",
    ["bool", "float16", "float64", *(f"{u}int{n}" for u in ["", "u"] for n in [8, 16, 32, 64])],
)
def test_element_types(model: Model, dtype: str) -> None:
    name = dtype.replace("float64", "double")
    path = model(f"({name}[N, 3] x) => ({name}[3, N] y) {{y = Transpose(x)}}")
    compare(path, {"x": (X + 4).astype(dtype)}, {"x": [[0, 1, 2]]})


def test_strings(model: Model) -> None:
    path = model("""(string[N, 2] x) => (string[N, 2] y, int64[N, 2] codes) {
        y = Identity(x)
        codes = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "é"], values_int64s = [1, 2]>(x)
    }""")
    words = [["a", "é"], ["", "other"]]
    forms = [words, np.array(words), np.array(words, object).T, np.empty((0, 2), object)]
    compare(path, *({"x": x} for x in forms))


def test_strings_that_the_model_makes(model: Model) -> None:
    path = model("""(string[N] x) => (string[N, ?] y, int64[N] counts) {
        upper = StringNormalizer<case_change_action = "UPPER", locale = "C.UTF-8">(x)
        both = StringConcat(x, upper)
        y, counts = StringSplit<delimiter = " ">(both)
    }""")
    texts = [["é"], ["a naïve fox", "", "ωμέγα " * 5000], ["short again"]]
    compare(path, *({"x": np.array(x, object)} for x in texts))


def test_a_scalar_string(model: Model) -> None:
    compare(model("(string x) => (string y) {y = Identity(x)}"), {"x": np.array("one", object)})


@pytest.mark.parametrize(
    "key, labels", [("string", 'strings = ["b", "c", "a"]'), ("int64", "int64s = [10, -1, 2]")]
)
def test_a_zipmap_gives_dictionaries(model: Model, key: str, labels: str) -> None:
    graph = f"""(float[N, 3] x) => (seq(map({key}, float)) y) {{
        y = ai.onnx.ml.ZipMap<classlabels_{labels}>(x)
    }}"""
    compare(model(graph), {"x": X}, {"x": X[:1]})


def test_a_scikit_learn_classifier() -> None:
    name = onnxruntime.InferenceSession(IRIS).get_inputs()[0].name
    compare(IRIS, {name: np.random.default_rng(0).uniform(0, 7, (9, 4)).astype(np.float32)})


def test_a_size_that_data_decides(model: Model) -> None:
    path = model("(float[N, 3] x) => (int64[2, ?] y) {y = NonZero(x)}")
    compare(path, {"x": X * 0}, {"x": np.ones((500, 3), np.float32)}, {"x": X})


def test_metadata(dense: Path) -> None:
    proto = onnx.load(dense)
    proto.producer_name, proto.doc_string, proto.model_version = "maker", "What it does", 3
    onnx.helper.set_model_props(proto, {"names": "{0: 'cat'}"})
    ours = olc.InferenceSession(proto.SerializeToString()).get_modelmeta()
    theirs = onnxruntime.InferenceSession(proto.SerializeToString()).get_modelmeta()
    assert vars(ours) == {name: getattr(theirs, name) for name in dir(theirs) if name[0] != "_"}


@pytest.mark.parametrize(
    "names, feed, message",
    [
        (["q"], {"x": X, "k": K}, "Invalid output name: 'q'"),
        (None, {"x": X}, r"Required inputs \(\['k'\]\) are missing from input feed \(\['x'\]\)"),
        (None, {"x": X, "k": K, "j": K}, "Invalid input name: 'j'"),
        (None, {"x": X.astype(float), "k": K}, '"x" is float64, but must be float32'),
        (None, {"x": X[0], "k": K}, r'(?s)"x" has the wrong rank.*given: \[3\]'),
        (None, {"x": [[1], [1, 2]], "k": K}, r'"x" is not a tensor\(float\)'),
        (None, {"x": X, "k": None}, '"k" is NoneType'),
        (None, {"x": X.reshape([1] * 8 + [6]), "k": K}, "8 axes"),
    ],
)
def test_both_refuse_a_bad_call(model: Model, names: Any, feed: Any, message: str) -> None:
    path = model(SEVERAL)
    with pytest.raises(Exception, match="."):
        onnxruntime.InferenceSession(path).run(names, feed)
    session = olc.InferenceSession(path)
    with pytest.raises(olc.InvalidArgument, match=message) as caught:
        session.run(names, feed)
    assert isinstance(caught.value, ValueError)
    assert session.run(["z"], {"x": X, "k": K}) == [-7]


def test_threads_share_a_session() -> None:
    ours = olc.InferenceSession(DIGITS, olc.SessionOptions(intra_op_num_threads=2))
    theirs, random = onnxruntime.InferenceSession(DIGITS), np.random.default_rng(1)
    sizes = random.integers(1, 3000, 100)
    feeds = [{"pixels": random.uniform(0, 1, (size, 64)).astype(np.float32)} for size in sizes]
    with ThreadPoolExecutor(6) as threads:
        together = list(threads.map(lambda feed: ours.run(None, feed), feeds))
    for feed, outputs in zip(feeds, together, strict=True):
        assert outputs[0].tobytes() == ours.run(None, feed)[0].tobytes()
        assert_same(outputs, theirs.run(None, feed))


def test_none_leaves_an_input_out(model: Model) -> None:
    compare(model(SEVERAL), {"x": X, "k": K, "unknown": None})
    unread = model("(float[N, 3] x, int64[N] kinds) => (float[N, 3] y) {y = Neg(x)}")
    compare(unread, {"x": X, "kinds": None})


def test_an_input_overrides_its_initializer(model: Model) -> None:
    path = model(
        "(float[N, 3] x, float[M] w) => (float[N, 3] y) <float[1] w = {2}> {y = Mul(x, w)}"
    )
    compare(path, {"x": X}, {"x": X, "w": X[0]}, {"x": X, "w": None}, {"x": X, "w": X[1, :1]})
    sessions = olc.InferenceSession(path), onnxruntime.InferenceSession(path)
    ours, theirs = (session.get_overridable_initializers() for session in sessions)
    assert [(each.name, each.type) for each in ours] == [(each.name, each.type) for each in theirs]


def test_an_input_of_any_rank(model: Model) -> None:
    path = model("(float[] x) => (float[] y) {y = Neg(x)}")
    compare(path, {"x": X}, {"x": X[0]}, {"x": np.array(2, np.float32)}, {"x": X.T})


def test_sequences(model: Model) -> None:
    path = model("""(seq(float[?, 3]) parts, float[N, 3] x)
        => (seq(float[?, 3]) longer, float[?, 3] joined, seq(float[?, 3]) pair, seq(float[3]) rows) {
        longer = SequenceInsert(parts, x)
        joined = ConcatFromSequence<axis = 0>(longer)
        pair = SequenceConstruct(x, joined)
        rows = SplitToSequence<keepdims = 0>(joined)
    }""")
    compare(path, *({"parts": parts, "x": X} for parts in [[X[:1], X[:0], X * 2], [X]]))
    session = olc.InferenceSession(path)
    assert_same(session.run(["longer"], {"parts": [], "x": X}), [[X]])
    bad: list[tuple[Any, str]] = [([X.T], r"shape \[3, 2\]"), (X, "a list"), ([X, X > 0], "bool")]
    for parts, message in bad:
        with pytest.raises(olc.InvalidArgument, match=message):
            session.run(None, {"parts": parts, "x": X})


def test_sequences_of_strings_and_of_any_rank(model: Model) -> None:
    path = model("(seq(string[]) s) => (seq(string[]) t) {t = SequenceErase(s)}")
    words = np.array([["a", "é"], ["", "b"]], object)
    compare(path, {"s": [words, words[:1], words]}, {"s": [words[0], words[1]]})


def test_optionals(model: Model) -> None:
    path = model("""(optional(float[N, 3]) x) => (bool given, optional(float[N, 3]) y) {
        given = OptionalHasElement(x)
        y = Identity(x)
    }""")
    compare(path, {"x": X})
    session = olc.InferenceSession(path)
    assert session.run(None, {"x": None}) == session.run(None, {}) == [False, None]


def test_bytes_with_the_folder_of_their_external_data(dense: Path) -> None:
    proto = onnx.load(dense)
    weights = proto.graph.initializer[0]
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights), "w"))
    onnx.save(proto, dense, save_as_external_data=True, location="w.bin", size_threshold=0)
    options = olc.SessionOptions()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(dense.parent))
    for session in [
        olc.InferenceSession(dense.read_bytes(), options),
        olc.InferenceSession(dense.read_bytes(), external_data=dense.parent),
    ]:
        assert session.run(None, {"x": [[1, 0]]})[0].tolist() == [[1, 2]]
    with pytest.raises(olc.InvalidArgument, match="no folder"):
        olc.InferenceSession(dense.read_bytes())


@pytest.mark.parametrize("ort", [olc, onnxruntime])
def test_asynchronous_runs(model: Model, ort: Any) -> None:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(model(SEVERAL), options)
    calls: queue.Queue[Any] = queue.Queue()

    def done(outputs: Any, data: Any, error: str) -> None:
        calls.put(([each.tolist() for each in outputs], data, bool(error)))

    session.run_async(["z"], {"x": X, "k": K}, done, "good")
    assert calls.get(timeout=60) == ([-7], "good", False)
    session.run_async(["z"], {"x": X[0], "k": K}, done, "bad")
    assert calls.get(timeout=60) == ([], "bad", True)


@pytest.mark.parametrize("ort", [olc, onnxruntime])
def test_harmless_settings(model: Model, ort: Any) -> None:
    options = ort.SessionOptions()
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 1)
    session = ort.InferenceSession(model(SEVERAL), options)
    session.set_providers(["CPUExecutionProvider"], [{}])
    session.disable_fallback()
    run = ort.RunOptions()
    run.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
    assert session.run(["z"], {"x": X, "k": K}, run) == [-7]
    run.terminate = True
    with pytest.raises(Exception, match="terminate flag"):
        session.run(["z"], {"x": X, "k": K}, run)
