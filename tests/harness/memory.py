"""Memory for compiled code. It lasts until the process ends, since C holds pointers to it."""

import ctypes as c
import mmap
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from .abi import Buffer, Shape, Tensor
from .tensors import Array, Tensors

NO_ACCESS = 0
NAN_BYTE = 0xFF  # Any float that is made of these is NaN.

_libc = c.CDLL(None, use_errno=True)
_kept: list[object] = []


class Memory:
    """Buffers that start at a page, and are untouched until they are used."""

    def allocate(self, size: int) -> Buffer:
        return Buffer(_address(mmap.mmap(-1, max(size, 1), mmap.MAP_PRIVATE)), size)

    def constant(self, content: bytes) -> Buffer:
        """A read-only copy."""
        buffer = self.allocate(len(content))
        c.memmove(buffer.data, content, len(content))
        _protect(buffer, mmap.PROT_READ)
        return buffer

    def inputs(self, feed: Tensors) -> dict[str, Tensor]:
        return {name: self._input(array) for name, array in feed.items()}

    def _input(self, array: Array) -> Tensor:
        proto = numpy_helper.from_array(array)
        content = proto.raw_data
        if proto.data_type == onnx.TensorProto.STRING:
            pointers = (c.c_char_p * array.size)(*proto.string_data)
            _kept.append(pointers)
            content = bytes(pointers)
        return Tensor(self.constant(content), proto.data_type, array.ndim, Shape(*array.shape))


class GuardedMemory(Memory):
    """Buffers that are full of NaN and end at an unreadable page.

    Code that reads what it never wrote gives a wrong answer, and code that passes the end crashes.
    """

    def allocate(self, size: int) -> Buffer:
        usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        start = super().allocate(usable + mmap.PAGESIZE).data
        c.memset(start, NAN_BYTE, usable)
        _protect(Buffer(start + usable, mmap.PAGESIZE), NO_ACCESS)
        return Buffer(start + usable - size, size)


def map_file(path: Path) -> Buffer:
    with path.open("rb") as file:
        block = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, mmap.PROT_READ)
    return Buffer(_address(block), len(block))


def make_writable(buffer: Buffer) -> None:
    _protect(buffer, mmap.PROT_READ | mmap.PROT_WRITE)


def to_array(output: Tensor) -> Array:
    proto = onnx.TensorProto(data_type=output.dtype, dims=output.shape[: output.rank])
    if output.dtype == onnx.TensorProto.STRING:
        pointers = c.cast(output.buffer.data, c.POINTER(c.c_char_p))
        proto.string_data.extend(pointers[: int(np.prod(proto.dims))])
    else:
        proto.raw_data = c.string_at(output.buffer.data, output.buffer.needed)
    return numpy_helper.to_array(proto)


def _address(block: mmap.mmap) -> int:
    _kept.append(block)
    return np.frombuffer(block, np.uint8).ctypes.data


def _protect(buffer: Buffer, access: int) -> None:
    before = buffer.data % mmap.PAGESIZE
    start = c.c_void_p(buffer.data - before)
    if _libc.mprotect(start, c.c_size_t(before + buffer.capacity), access):
        raise OSError(c.get_errno(), "mprotect failed")
