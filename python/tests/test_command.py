"""The `olc` command that the package installs, and the calls that mirror its commands."""

import importlib.metadata
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import olc

OLC = Path(sys.executable).with_name("olc")


def command(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run([OLC, *arguments], capture_output=True, text=True, check=False)


def test_one_version() -> None:
    assert command("--version").stdout.split()[:2] == ["olc", olc.__version__]
    assert importlib.metadata.version("olc") == olc.__version__


def test_outputs_and_exit_codes(dense: Path, tmp_path: Path) -> None:
    assert json.loads(command("inspect", dense, "--json").stdout)["inputs"][0]["name"] == "x"
    assert command("runtime", "-o", tmp_path / "pool.a").returncode == 0
    assert b"olc_pool_create" in (tmp_path / "pool.a").read_bytes()
    assert command("inspect", tmp_path / "absent.onnx").returncode == 1
    assert command("--nonsense").returncode == 2


def interrupt(arguments: list[str | Path], thread: str) -> tuple[int, str]:
    """Presses Ctrl-C once the process has a thread of this name, and returns how it ended."""

    def has_thread(pid: int) -> bool:
        try:
            return f"{thread}\n" in map(Path.read_text, Path(f"/proc/{pid}/task").glob("*/comm"))
        except (FileNotFoundError, ProcessLookupError):
            return False

    # A background job ignores the signal, and so would its children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as child:
        try:
            while child.poll() is None and not has_thread(child.pid):
                time.sleep(0.002)
            child.send_signal(signal.SIGINT)
            log = child.communicate(timeout=300)[1]
            return child.returncode, log
        finally:
            child.kill()


@pytest.mark.needs("linux")
def test_ctrl_c_stops_the_command(endless: Path) -> None:
    run: list[str | Path] = [OLC, "run", endless, "--const", f"steps={1 << 60}", "--threads", "2"]
    status, log = interrupt(run, "olc-worker")
    assert status == -signal.SIGINT and "Traceback" not in log


@pytest.mark.needs("linux")
def test_ctrl_c_stops_a_call() -> None:
    status, log = interrupt([sys.executable, "-P", "-c", "import olc; olc.kernels()"], "olc")
    assert status == -signal.SIGINT
    assert "_native.kernels()" in log and log.endswith("KeyboardInterrupt\n")


def test_the_processor_is_measured(cpus: list[str]) -> None:
    processor = olc.measure_processor(cpus[-1])
    assert (processor.cpu, processor.threads) == (cpus[-1], 1)
    assert [level.name for level in processor.memory] == ["L1", "L2", "L3", "RAM"]
    assert processor.gflops > 0 and processor.memory[-1].bytes is None
    with pytest.raises(olc.InvalidArgument, match="z80"):
        olc.measure_processor("z80")


def test_the_kernels_are_listed() -> None:
    assert (
        olc.Kernel("ai.onnx", "MatMul", "avx2", "float32", "contraction", "calibratable")
        in olc.kernels()
    )
