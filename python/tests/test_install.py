"""`import onnxruntime` gives olc. Each test has a process of its own."""

from collections.abc import Callable
from pathlib import Path

import pytest

Model = Callable[[str], Path]
Python = Callable[..., str]
PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, sys

def run(path):
    import onnxruntime as ort
    session = ort.InferenceSession(path, providers=ort.get_available_providers())
    return type(session).__module__, session.run(None, {"x": [[1, 1]]})[0].tolist()

if __name__ == "__main__":
    INSTALL
    import onnxruntime
    from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
    from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf, NoSuchFile
    assert InferenceSession is onnxruntime.InferenceSession
    assert importlib.util.find_spec("onnxruntime")
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    for model, error in [("absent.onnx", NoSuchFile), (b"junk", InvalidProtobuf)]:
        try:
            InferenceSession(model)
        except error:
            print("caught")
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(run(sys.argv[1]), pool.map(run, sys.argv[1:2]), sys.argv[2:])
"""
EXPECTED = "caught\ncaught\n('olc', [[4.0, 6.0]]) [('olc', [[4.0, 6.0]])] ['--fallback']\n"


@pytest.fixture
def refused(model: Model) -> Path:
    """A model that takes a map, which ONNX Runtime runs and olc does not."""
    return model("""(map(string, float) x) => (float[1, 2] y) {
        y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b"]>(x)
    }""")


def test_install(dense: Path, python: Python) -> None:
    script = PROGRAM.replace("INSTALL", "import olc; olc.install(); olc.install()")
    assert python(script, dense, "--fallback") == EXPECTED


def test_patch_runs_an_unchanged_program(dense: Path, python: Python) -> None:
    script = PROGRAM.replace("INSTALL", "")
    assert python(script, dense, "--fallback", flags=["-m", "olc.patch"]) == EXPECTED


def test_the_real_one_need_not_be_installed(dense: Path, python: Python, tmp_path: Path) -> None:
    script = """
        import os, sys, numpy, olc
        sys.path[:] = [folder for folder in sys.path if not os.path.exists(f"{folder}/onnxruntime")]
        olc.install(fallback=True)
        import onnxruntime
        print(onnxruntime.InferenceSession(sys.argv[1]).run(None, {"x": [[1, 1]]})[0])
        try:
            onnxruntime.InferenceSession(b"junk")
        except olc.InvalidGraph as error:
            print(*error.__notes__)
    """
    assert (
        python(script, dense)
        == "[[4. 6.]]\nThere is no fallback, as ONNX Runtime is not installed.\n"
    )


def test_a_refused_model_falls_back_only_if_asked(refused: Path, python: Python) -> None:
    script = """
        import pickle, sys, warnings, onnxruntime as ort
        from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument, NotImplemented
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        try:
            with warnings.catch_warnings(record=True) as caught:
                session = ort.InferenceSession(sys.argv[1], options)
        except NotImplemented:
            sys.exit(print("refused"))
        print(*(str(each.message) for each in caught))
        for each in [session, pickle.loads(pickle.dumps(session))]:
            print(each.run(None, {"x": {"b": 2.0}})[0], each.get_outputs()[0].shape)
        try:
            session.run(["z"], {"x": {"b": 2.0}})
        except InvalidArgument:
            import onnxruntime
            print(onnxruntime is ort)
    """
    assert python(script, refused, flags=["-m", "olc.patch"]) == "refused\n"
    warning, *rest = python(script, refused, flags=["-m", "olc.patch", "--fallback"]).splitlines()
    assert warning.startswith("ONNX Runtime runs this model") and "is not a tensor" in warning
    assert rest == ["[[0. 2.]] [1, 2]", "[[0. 2.]] [1, 2]", "True"]


def test_the_real_ones_tools_still_work(dense: Path, python: Python) -> None:
    script = """
        import sys, olc
        olc.install()
        import onnxruntime
        from onnxruntime.quantization import quant_pre_process, quantize_dynamic
        quant_pre_process(sys.argv[1], "ready.onnx", skip_symbolic_shape=True)
        quantize_dynamic("ready.onnx", "small.onnx")
        print(onnxruntime.InferenceSession("small.onnx").run(None, {"x": [[1, 1]]})[0].round())
        print(olc.compare(sys.argv[1], {"x": [[1, 1]]}), sys.modules["onnxruntime"] is onnxruntime)
    """
    assert python(script, dense) == "[[4. 6.]]\nNone True\n"


def test_a_late_install_says_so(python: Python) -> None:
    script = """
        import warnings, olc, onnxruntime as early
        with warnings.catch_warnings(record=True) as caught:
            olc.install()
        import onnxruntime as late
        print(len(caught), early.InferenceSession is olc.InferenceSession, late.InferenceSession is olc.InferenceSession)
    """
    assert python(script) == "1 False True\n"
