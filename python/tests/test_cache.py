"""The compile cache."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest

import olc

Model = Callable[[str], Path]
OLC = Path(sys.executable).with_name("olc")


def row(path: Path | bytes, **options: Any) -> list[float]:
    session = olc.InferenceSession(path, **options)
    return list(session.run(None, {"x": [[1, 0]]})[0][0])


def files(cache: Path) -> dict[str, int]:
    """An entry that is written again is another file, with another number."""
    return {path.name: path.stat().st_ino for path in cache.iterdir()}


def command(*arguments: str) -> str:
    return subprocess.run(
        [OLC, "cache", *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_a_model_is_compiled_once(dense: Path, cache: Path) -> None:
    assert row(dense) == [1, 2]
    first = files(cache)
    assert len(first) == 1
    assert row(dense.read_bytes()) == row(dense.rename(dense.with_name("other.onnx"))) == [1, 2]
    assert files(cache) == first


def test_each_option_has_its_own_entry(model: Model, cache: Path, cpus: list[str]) -> None:
    path = model("(float[N, 2] x, float[K] k) => (float[N, 2] y) {s = ReduceSum(k) y = Mul(x, s)}")
    long = np.zeros(5000, np.float32)
    for number in [1, 2]:
        long[2500] = number
        assert row(path, constants={"k": long}) == [number, 0]
    options: list[Any] = [
        {"dims": {"N": 1}},
        {"cpu": cpus[-1]},
        {"winograd": False},
        {"outputs": ["y"]},
    ]
    for option in options:
        assert row(path, constants={"k": long}, **option) == [2, 0]
    assert len(files(cache)) == 2 + len(options)


def test_a_change_of_external_data_is_seen(dense: Path) -> None:
    proto = onnx.load(dense)
    proto.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.eye(2, dtype="f4"), "w"))
    onnx.save(proto, dense, save_as_external_data=True, location="w.bin", size_threshold=0)
    assert row(dense) == [1, 0]
    data = dense.with_name("w.bin")
    before = data.stat()
    data.write_bytes(np.full(4, 7, np.float32).tobytes())
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert row(dense) == [7, 7]
    data.unlink()
    with pytest.raises(olc.InvalidGraph, match="w.bin"):
        row(dense)


def test_a_damaged_entry_is_a_miss(dense: Path, cache: Path) -> None:
    row(dense)
    [entry] = cache.iterdir()
    whole = entry.read_bytes()
    header = whole.index(b"\n") + 1
    places = [10, *range(header, header + 48, 7), len(whole) // 2, len(whole) - 1]
    flipped = [whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :] for at in places]
    for damaged in [b"", whole[:header], whole[:-1], whole + b"x", bytes(len(whole)), *flipped]:
        entry.write_bytes(damaged)
        assert row(dense) == [1, 2]
        assert entry.read_bytes() == whole


@pytest.mark.needs("unix")
def test_only_the_users_own_entry_is_loaded(dense: Path, cache: Path, model: Model) -> None:
    row(dense)
    [entry] = cache.iterdir()
    assert (cache.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.chmod(0o666)
    assert row(dense) == [1, 2] and entry.stat().st_mode & 0o777 == 0o600
    code = entry.read_bytes()
    negated = model("(float[N, 2] x) => (float[N, 2] y) {y = Neg(x)}")
    row(negated)
    [other] = set(cache.iterdir()) - {entry}
    other.write_bytes(code)
    assert row(negated) == [-1, 0]


def let_everyone_write(path: Path) -> None:
    if sys.platform == "win32":
        security, descriptor, access_list = ctypes.windll.advapi32, ctypes.c_void_p(), 4
        parse = security.ConvertStringSecurityDescriptorToSecurityDescriptorW
        assert parse("D:(A;;FA;;;WD)", 1, ctypes.byref(descriptor), None)
        assert security.SetFileSecurityW(str(path), access_list, descriptor)
    else:
        path.chmod(0o666)


def test_an_entry_that_others_can_write_is_made_again(dense: Path, cache: Path) -> None:
    row(dense)
    first = files(cache)
    let_everyone_write(next(cache.iterdir()))
    assert row(dense) == [1, 2] and files(cache) != first


@pytest.mark.needs("unix")
def test_a_cache_can_be_off(dense: Path, cache: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(cache.parent)
    for setting in ["off", "0", "", str(dense), str(dense / "below"), "/proc/olc"]:
        monkeypatch.setenv("OLC_CACHE", setting)
        assert row(dense) == [1, 2]
    assert not list(cache.parent.iterdir())
    monkeypatch.delenv("OLC_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    assert row(dense) == [1, 2] and len(files(cache)) == 1


def test_the_limit_removes_what_was_used_longest_ago(
    model: Model, cache: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def open_table(number: int, size: int = 100_000) -> None:
        path = model("(int64[N] i, float[M] t) => (float[N] y) {y = Gather(t, i)}")
        olc.InferenceSession(path, constants={"t": np.arange(size, dtype="f4") + number})

    monkeypatch.setenv("OLC_CACHE_MB", "1")
    open_table(0)
    [first] = files(cache)
    open_table(1)
    for entry in cache.iterdir():
        os.utime(entry, (1, 1))
    for number, size in [(0, 100_000), (2, 100_000), (3, 300_000)]:
        open_table(number, size)
    assert len(files(cache)) == 2 and first in files(cache)
    monkeypatch.setenv("OLC_CACHE_MB", "lots")
    with pytest.raises(olc.InvalidArgument, match="OLC_CACHE_MB"):
        open_table(0)


def test_processes_share_a_cache(dense: Path, cache: Path) -> None:
    script = """if True:
        import sys, olc
        for rows in range(1, 6):
            session = olc.InferenceSession(sys.argv[1], dims={"rows": rows})
            assert session.run(None, {"x": [[1, 0]] * rows})[0].tolist() == [[1, 2]] * rows"""
    children = [subprocess.Popen([sys.executable, "-P", "-c", script, dense]) for _ in range(3)]
    assert [child.wait() for child in children] == [0, 0, 0]
    assert len(files(cache)) == 5


def test_the_command_lists_and_clears(dense: Path, cache: Path) -> None:
    assert "0 models" in command()
    row(dense)
    (cache / ".olc-entry-of-a-killed-writer").write_text("half")
    (cache / "notes.olc").write_text("the user's own")
    [entry] = json.loads(command("list", "--json"))["entries"]
    assert (entry["model"], entry["version"]) == (str(dense), olc.__version__)
    assert str(dense) in command() and "removed 1 model" in command("clear")
    assert list(files(cache)) == ["notes.olc"]
