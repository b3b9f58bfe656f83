"""Runs models for AArch64 under qemu-user, through emulated.c."""

import ctypes as c
import io
import os
import shutil
import struct
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .abi import Buffer, Shape, Tensor
from .arguments import ROOT, TARGET
from .case import DataSet
from .compiler import Compiler
from .tensors import Array, Tensors

TRIPLE = "aarch64-unknown-linux-gnu"
CC = "aarch64-linux-gnu-gcc"
LINKER = "ld.lld"
QEMU = "qemu-aarch64"
SYSTEM_ROOT = "/usr/aarch64-linux-gnu"
# For each `--cpu`, one of qemu's processors that has little more.
PROCESSORS = {
    "neon": "cortex-a53",
    "neon-dot": "neoverse-n1",
    "neon-i8mm": "max,sve=off",
    "sve256": "max,sve256=on",
    "sve512": "a64fx",
}
POINTER = struct.Struct("<Q")


class EmulationError(Exception):
    pass


@dataclass(frozen=True)
class Run:
    entry: int  # where the model's entry point was loaded
    outputs: Tensors


@dataclass(frozen=True)
class Emulator:
    cpu: str
    program: Path

    @staticmethod
    def build(cpu: str) -> "Emulator":
        if missing := [tool for tool in (CC, LINKER, QEMU) if not shutil.which(tool)]:
            raise SystemExit(f"emulation needs {', '.join(missing)}")
        program = TARGET / "emulated"
        headers = ROOT / "runtime-support/include"
        source = Path(__file__).with_name("emulated.c")
        libm = ["-Wl,--no-as-needed", "-lm"]
        # Another process may be running the last one.
        fresh = program.with_suffix(f".{os.getpid()}")
        TARGET.mkdir(exist_ok=True)
        subprocess.run([CC, "-O2", "-I", headers, source, *libm, "-o", fresh], check=True)
        return Emulator(cpu, fresh.replace(program))

    def compile(self, compiler: Compiler, model: Path, folder: Path) -> Path:
        """Gives a shared library in `folder`."""
        code = folder / "model.o"
        library = folder / "model.so"
        compiler.with_flags("--target", TRIPLE, "--cpu", self.cpu).compile(model, code)
        subprocess.run([LINKER, "-shared", code, "-o", library], check=True)
        code.unlink()
        return library

    def run(
        self, library: Path, data_set: DataSet, workers: int = 1, flags: Sequence[str] = ()
    ) -> Run:
        """The data set names the outputs. `flags` are qemu's."""
        counts = struct.pack("<2Q", len(data_set.inputs), len(data_set.outputs))
        feed = counts + b"".join(map(_encode, data_set.inputs.values()))
        qemu = [QEMU, "-L", SYSTEM_ROOT, "-cpu", PROCESSORS[self.cpu], *flags]
        command = [*qemu, str(self.program), str(library), str(workers)]
        result = subprocess.run(command, input=feed, capture_output=True, check=False)
        if result.returncode:
            message = result.stderr.decode(errors="replace")
            raise EmulationError(f"it exits with {result.returncode}: {message}")
        answer = io.BytesIO(result.stdout)
        [entry] = POINTER.unpack(answer.read(POINTER.size))
        return Run(entry, {name: _decode(answer) for name in data_set.outputs})


def _encode(array: Array) -> bytes:
    proto = numpy_helper.from_array(array)
    content: bytes = proto.raw_data + b"".join(text + b"\0" for text in proto.string_data)
    record = Tensor(Buffer(needed=len(content)), proto.data_type, array.ndim, Shape(*array.shape))
    return bytes(record) + content


def _decode(answer: io.BytesIO) -> Array:
    record = Tensor.from_buffer_copy(answer.read(c.sizeof(Tensor)))
    content = answer.read(record.buffer.needed)
    proto = onnx.TensorProto(data_type=record.dtype, dims=record.shape[: record.rank])
    if record.dtype == onnx.TensorProto.STRING:
        proto.string_data.extend(content.split(b"\0")[: int(np.prod(proto.dims))])
    else:
        proto.raw_data = content
    return numpy_helper.to_array(proto)
