"""What a session does when memory runs out."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

pytestmark = pytest.mark.needs("linux")

# Runs in a process of its own, whose address space it limits to what it has and so many MiB more.
SCRIPT = """
import resource, sys
import numpy as np, olc

def limit(mebibytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (mebibytes << 20), resource.RLIM_INFINITY))

def attempt(work):
    try:
        work()
        print("done")
    except MemoryError as error:
        print("ran out" if "memory ran out" in str(error) else error)

def copies(count):
    return session.run(None, {"x": np.ones(1, np.float32), "count": np.array([count])})

limit(4)
attempt(lambda: olc.InferenceSession(sys.argv[1]))
limit(1000)
session = olc.InferenceSession(sys.argv[1])
attempt(lambda: copies(1 << 30))
attempt(lambda: copies(3))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on address space")
def test_a_lack_of_memory_is_a_memory_error(model: Callable[[str], Path]) -> None:
    path = model("(float[1] x, int64[1] count) => (float[n] y) {y = Expand(x, count)}")
    command = [sys.executable, "-c", SCRIPT, str(path)]
    result = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, check=True)
    assert result.stdout.splitlines() == ["ran out", "ran out", "done"]
