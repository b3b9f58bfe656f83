"""Sessions in many threads and processes: pickles, the shared pool, and forks."""

import pickle
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import olc

Model = Callable[[str], Path]
Python = Callable[..., str]
needs_linux = pytest.mark.needs("linux")
COUNT = """
import os, sys, numpy as np, olc
x = np.ones((200_000, 2), np.float32)
def workers():
    # A thread takes its name some time after it starts, so these are all that olc has added.
    return len(os.listdir("/proc/self/task")) - others
others = 0
others = workers()
def session(threads=0):
    made = olc.InferenceSession(sys.argv[1], olc.SessionOptions(intra_op_num_threads=threads))
    assert (made.run(None, {"x": x})[0] == [4, 6]).all()
    return made
def report(expected):
    # The thread that compiled may still be ending.
    import time
    deadline = time.time() + 30
    while workers() != expected and time.time() < deadline:
        time.sleep(0.01)
    print(workers(), flush=True)
"""


def test_a_pickle_arrives_compiled(dense: Path, python: Python, cache: Path) -> None:
    session = olc.InferenceSession(dense, olc.SessionOptions(intra_op_num_threads=2))
    dense.with_name("session.pickle").write_bytes(pickle.dumps(session))
    dense.unlink()
    shutil.rmtree(cache)
    printed = python("""
        import pickle
        session = pickle.load(open("session.pickle", "rb"))
        print(session.run(None, {"x": [[1, 1]]})[0], session.get_inputs()[0].shape)
        print(session.get_session_options().intra_op_num_threads, session.get_modelmeta().graph_name)
    """)
    assert printed == "[[4. 6.]] ['rows', 2]\n2 main\n" and not cache.exists()


@pytest.mark.needs("linux", "x86-64")
def test_a_pickle_of_version_1_opens() -> None:
    """It is of `y = sin(x @ [[1, 2], [3, 4]])` in doubles, for AVX2 and SSE4.2."""
    session = pickle.loads(Path(__file__).with_name("version_1.pickle").read_bytes())
    np.testing.assert_allclose(session.run(None, {"x": [[1, 1]]})[0], np.sin([[4, 6]]))


def test_a_pickle_can_take_other_forms_of_feed(model: Model) -> None:
    path = model("(float[] x, float[1] w) => (float[] y) <float[1] w = {2}> {y = Mul(x, w)}")
    session = olc.InferenceSession(path)
    session.run(None, {"x": [1]})
    path.unlink()
    arrived = pickle.loads(pickle.dumps(session))
    assert arrived.run(None, {"x": [3]})[0].tolist() == [6]
    assert arrived.run(None, {"x": [[3]], "w": [5]})[0].tolist() == [[15]]


@pytest.mark.needs("linker")
def test_a_library_pickles_with_its_weights(dense: Path, tmp_path: Path) -> None:
    olc.compile(dense, tmp_path / "a.so", weights=tmp_path / "a.weights")
    session = olc.InferenceSession(tmp_path / "a.so")
    pickled = pickle.dumps(session)
    del session
    for name in ["a.so", "a.weights"]:
        (tmp_path / name).unlink()
    arrived = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert arrived.run(None, {"x": [[1, 1]]})[0].tolist() == [[4, 6]]


def test_pickles_that_cannot_be_made_or_read(dense: Path) -> None:
    session = olc.InferenceSession(dense, state={"x": "y"})
    data = pickle.dumps(session)
    start = data.index(b"olcpack\0")
    with pytest.raises(olc.Unsupported, match="version 2 .*newer olc|newer olc"):
        pickle.loads(data[: start + 8] + b"\2" + data[start + 9 :])
    with pytest.raises(olc.InvalidGraph, match="damaged"):
        pickle.loads(data[: start + 99] + bytes([data[start + 99] ^ 1]) + data[start + 100 :])
    session.keep_state({"rows": 1})
    with pytest.raises(olc.InvalidArgument, match="before keep_state"):
        pickle.dumps(session)


def test_a_file_that_has_changed_is_not_compiled_again(model: Model) -> None:
    path = model("(float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> {y = Mul(x, w)}")
    session = olc.InferenceSession(path)
    model("(float[1] x, float[1] w) => (float[1] y) <float[1] w = {2}> {y = Add(x, w) z = Neg(x)}")
    assert session.run(None, {"x": [3]})[0] == 6
    with pytest.raises(olc.Fail, match="has changed"):
        session.run(None, {"x": [3], "w": [3]})


@needs_linux
def test_sessions_share_one_pool(dense: Path, python: Python) -> None:
    script = COUNT + "all = [session(3) for _ in range(20)]\nreport(2)\ndel all\nreport(0)"
    assert python(script, dense).split() == ["2", "0"]


@needs_linux
def test_openmps_variable_is_the_default(dense: Path, python: Python) -> None:
    script = COUNT + "os.environ['OMP_NUM_THREADS'] = '5,2'\na = session()\nreport(4)\n"
    assert python(script + "a = session(2)\nreport(1)", dense).split() == ["4", "1"]


@needs_linux
def test_a_fork_gets_its_threads_back(dense: Path, python: Python) -> None:
    script = """
made = session(3)
if os.fork() == 0:
    others = 1
    assert (made.run(None, {"x": x})[0] == [4, 6]).all()
    report(2)
    os._exit(0)
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert python(COUNT + script, dense).split() == ["2"]


@needs_linux
def test_a_fork_in_the_middle_of_a_stateful_run(endless: Path, python: Python) -> None:
    script = """
        import os, sys, threading, time, olc
        session = olc.InferenceSession(sys.argv[1], state={"x": "y"})
        session.keep_state()
        thread = threading.Thread(target=session.run, args=(None, {"steps": 1 << 60}), daemon=True)
        thread.start()
        while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.1:
            time.sleep(0.01)
        if os.fork() == 0:
            try:
                session.run(None, {"steps": 1})
            except olc.Fail as error:
                session.keep_state()
                print("forked" in str(error), session.run(None, {"steps": 1}), flush=True)
            os._exit(0)
        os.wait()
        os._exit(0)
    """
    assert python(script, endless) == "True []\n"
