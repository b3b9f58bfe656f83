"""`olc.compile`, and sessions on the libraries that it writes."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import olc

Model = Callable[[str], Path]
needs_linker = pytest.mark.needs("linker")


def first_row(session: olc.InferenceSession) -> object:
    return session.run(None, {"x": [[1, 0]]})[0][0].tolist()


def test_an_object_comes_with_its_header(dense: Path, tmp_path: Path, cpus: list[str]) -> None:
    olc.compile(dense.read_bytes(), tmp_path / "out.o", name="mine", dims={"rows": 3}, cpu=cpus[-1])
    assert "#define MINE_Y_COUNT 6" in (tmp_path / "out.h").read_text()
    with pytest.raises(olc.InvalidGraph, match="exports no model|not an ONNX model"):
        olc.InferenceSession(tmp_path / "out.o")


def test_a_wasm_file_is_for_all_engines_and_has_its_loader(dense: Path, tmp_path: Path) -> None:
    olc.compile(dense, tmp_path / "out.wasm")
    module = (tmp_path / "out.wasm").read_bytes()
    assert module.startswith(b"\0asm") and b'"cpu":"relaxed-simd"' in module
    assert "./out.wasm" in (tmp_path / "out.mjs").read_text()


def test_writers_of_one_path_leave_the_files_of_one(dense: Path, tmp_path: Path) -> None:
    code, header = tmp_path / "out.o", tmp_path / "out.h"
    names = [f"writer{number}" for number in range(8)]
    with ThreadPoolExecutor(len(names)) as threads:
        list(threads.map(lambda name: olc.compile(dense, code, name=name), names))
    [last] = [name for name in names if f"{name}_run" in header.read_text()]
    assert f"{last}_run".encode() in code.read_bytes()
    assert set(tmp_path.iterdir()) == {dense, code, header}


def test_a_failure_writes_nothing(dense: Path, tmp_path: Path) -> None:
    with pytest.raises(olc.InvalidArgument, match="must end in"):
        olc.compile(dense, tmp_path / "out.txt")
    with pytest.raises(FileNotFoundError):
        olc.compile(dense, tmp_path / "absent/out.o")
    with pytest.raises(olc.Error, match="m68k"):
        olc.compile(dense, tmp_path / "out.o", target="m68k-unknown-linux-gnu")
    with pytest.raises(olc.InvalidArgument, match="hidden visibility"):
        olc.compile(dense, tmp_path / "out.so", visibility="hidden")
    assert list(tmp_path.iterdir()) == [dense]


@needs_linker
def test_a_library_is_the_same_model(
    model: Model, cpus: list[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    path = model("""(float[N, 2] x, float[?] v) => (seq(map(string, float)) y, float[?] twice) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)
        twice = Concat<axis = 0>(v, v)
    }""")
    monkeypatch.chdir(path.parent)
    olc.compile(path, "any.so", name="other", cpu=",".join(cpus))
    loaded, compiled = olc.InferenceSession("any.so"), olc.InferenceSession(path)
    assert loaded.get_inputs() == compiled.get_inputs()
    assert loaded.get_outputs() == compiled.get_outputs()
    y, twice = loaded.run(None, {"x": np.eye(2, dtype=np.float32)[:1], "v": [3]})
    assert (y, twice.tolist()) == ([{"no": 1, "yes": 0}], [3, 3])
    with pytest.raises(olc.InvalidArgument, match="already compiled"):
        olc.InferenceSession("any.so", dims={"N": 1})


@needs_linker
def test_a_library_keeps_what_the_file_says_of_itself(model: Model) -> None:
    path = model("(float[N, 3] x) => (int64[2, found] y) {y = NonZero(x)}")
    proto = onnx.load(path)
    proto.producer_name, proto.model_version = "maker", -3
    onnx.helper.set_model_props(proto, {"names": '"\\ \0 é */\n'})
    onnx.save(proto, path)
    olc.compile(path, path.with_suffix(".so"))
    loaded = olc.InferenceSession(path.with_suffix(".so"))
    assert loaded.get_outputs()[0].shape == [2, "found"]
    assert loaded.get_modelmeta() == olc.ModelMetadata(
        "maker", "main", version=-3, custom_metadata_map={"names": '"\\ \0 é */\n'}
    )


@pytest.mark.needs("linker", "unix")
def test_a_library_that_is_written_again_is_loaded_again(dense: Path, model: Model) -> None:
    library = dense.with_suffix(".so")
    olc.compile(dense, library)
    old = olc.InferenceSession(library)
    olc.compile(model("(float[N, 2] x) => (float[N, 2] y) {y = Neg(x)}"), library)
    assert (first_row(old), first_row(olc.InferenceSession(library))) == ([1, 2], [-1, 0])


@pytest.mark.needs("linker", "windows")
def test_windows_replaces_a_library_only_once_it_is_closed(dense: Path, model: Model) -> None:
    library, weights = dense.with_suffix(".dll"), dense.with_suffix(".weights")
    olc.compile(dense, library, weights=weights)
    before = weights.read_bytes()
    spare = weights.with_suffix(".spare")
    spare.write_bytes(before)
    old = olc.InferenceSession(library, weights=spare)
    negated = model("(float[N, 2] x) => (float[N, 2] y) {y = Neg(x)}")
    with pytest.raises(PermissionError):
        olc.compile(negated, library, weights=weights)
    assert first_row(old) == [1, 2] and weights.read_bytes() == before
    del old
    olc.compile(negated, library)
    assert first_row(olc.InferenceSession(library)) == [-1, 0]


@needs_linker
def test_a_library_finds_and_checks_its_weights(dense: Path, tmp_path: Path) -> None:
    library, weights, moved = (tmp_path / name for name in ["a.so", "a.weights", "moved"])
    olc.compile(dense, library, weights=weights)
    assert first_row(olc.InferenceSession(library)) == [1, 2]
    weights.rename(moved)
    assert first_row(olc.InferenceSession(library, weights=moved)) == [1, 2]
    with pytest.raises(FileNotFoundError, match="a.weights"):
        olc.InferenceSession(library)
    for contents in [b"", moved.read_bytes()[:-1], bytes(moved.stat().st_size)]:
        weights.write_bytes(contents)
        with pytest.raises(olc.Fail, match="weights"):
            olc.InferenceSession(library)


@needs_linker
def test_a_library_that_is_cut_short(dense: Path) -> None:
    library = dense.with_suffix(".so")
    olc.compile(dense, library)
    library.write_bytes(library.read_bytes()[:5000])
    with pytest.raises(olc.InvalidGraph, match="not a shared library"):
        olc.InferenceSession(library)
