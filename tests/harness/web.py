"""Runs WebAssembly in Node, which `NODE` may name: olc's through its loader, or onnxruntime-web."""

import base64
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import onnx
from onnx import numpy_helper

from .tensors import Array, Tensors

NODE = os.environ.get("NODE", "node")
DRIVER = Path(__file__).with_suffix(".mjs")
PLAIN_CPU = "simd128"

# Where JavaScript's name for a type is not ONNX's own in lower case.
_ONNX_NAMES = {"float32": "float", "float64": "double"}
_JAVASCRIPT_NAMES = {own: name for name, own in _ONNX_NAMES.items()}


class EngineError(Exception):
    """What JavaScript has thrown."""


@dataclass(frozen=True)
class Loaded:
    seconds: float
    cpu: str | None = None
    threads: int = 1


@dataclass(frozen=True)
class Run:
    seconds: float
    outputs: Tensors


class Node:
    """A process that has one session at a time. As a context, it ends the process."""

    def __init__(self, *flags: str, program: str = NODE) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            [program, *flags, DRIVER], stdin=pipe, stdout=pipe, encoding="utf-8"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def load(self, module: Path, **options: str | int) -> Loaded:
        """`options` are those of the loader's `load`."""
        return Loaded(**self._ask("load", file=str(module.with_suffix(".mjs")), options=options))

    def load_in_peer(self, model: Path, packages: Path) -> Loaded:
        return Loaded(**self._ask("load", file=str(model), peer=str(packages)))

    def run(self, feed: Tensors) -> Run:
        answer = self._ask("run", feeds={name: _encode(array) for name, array in feed.items()})
        outputs = {name: _decode(**sent) for name, sent in answer["outputs"].items()}
        return Run(answer["seconds"], outputs)

    def repeat(self) -> None:
        """Runs again on the last inputs, and moves no tensors."""
        self._ask("repeat")

    def _ask(self, command: str, **request: object) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps({"command": command, **request}), file=self._process.stdin, flush=True)
        line = self._process.stdout.readline()
        if not line:
            raise EngineError(f"Node exits with {self._process.wait()}")
        answer = json.loads(line)
        if "error" in answer:
            raise EngineError(answer["error"])
        return answer


def _encode(array: Array) -> dict[str, object]:
    proto = numpy_helper.from_array(array)
    name = onnx.TensorProto.DataType.Name(proto.data_type).lower()
    strings = [text.decode() for text in proto.string_data]
    data = strings if name == "string" else base64.b64encode(proto.raw_data).decode()
    return {"type": _JAVASCRIPT_NAMES.get(name, name), "dims": array.shape, "data": data}


def _decode(type: str, dims: list[int], data: str | list[str]) -> Array:
    code = onnx.TensorProto.DataType.Value(_ONNX_NAMES.get(type, type).upper())
    proto = onnx.TensorProto(data_type=code, dims=dims)
    if isinstance(data, str):
        proto.raw_data = base64.b64decode(data)
    else:
        proto.string_data.extend(text.encode() for text in data)
    return numpy_helper.to_array(proto)
