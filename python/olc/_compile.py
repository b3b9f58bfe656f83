"""Compiles a model to a file."""

from typing import Literal, Unpack

from . import _native
from ._options import ModelOptions, Path, request, size, source


def compile(
    model: Path | bytes,
    output: Path,
    *,
    external_data: Path | None = None,
    name: str | None = None,
    target: str | None = None,
    weights: Path | None = None,
    visibility: Literal["default", "hidden"] = "default",
    threads: int | None = None,
    **options: Unpack[ModelOptions],
) -> None:
    """Writes a model as native code, with a C header beside it. On failure, no file changes.

    Args:
        model: An ONNX file's path or contents.
        output: An object (`.o`), an archive (`.a`) or a shared library (`.so`, or `.dylib` on
            macOS and `.dll` on Windows). Only the last needs a C compiler, to link it, and only
            that can be loaded by `InferenceSession`. A `.wasm` is a module for the browser, and has
            its loader in place of the header.
        external_data: The folder in which a model that is given as bytes has its other files.
        name: The prefix of every symbol. The default is made from the model's file name.
        target: The system to compile for, such as `aarch64-unknown-linux-gnu`.
        weights: A file to hold the weights, in place of the output.
        visibility: With `hidden`, a shared library that links the `.o` or `.a` does not export the
            model's symbols.
        threads: Which entries of the tuning file to use, if it has some for several numbers.
        options: See `ModelOptions`.
    """
    wanted = request(options)
    wanted.name = name
    wanted.target = target
    wanted.weights = weights
    wanted.visibility = visibility
    wanted.threads = None if threads is None else size(threads, "threads")
    _native.write(source(model, external_data), output, wanted)
