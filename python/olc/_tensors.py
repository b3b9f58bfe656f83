"""Converts between NumPy's arrays and tensors as a compiled model lays them out."""

import functools
import importlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument, Unsupported

Shape = tuple[int, ...]
RawTensor = tuple[int, Shape, NDArray[Any] | bytes]
"""An ONNX type's code, a shape, and contiguous memory. Each string there ends in a NUL."""


@dataclass(frozen=True)
class ElementType:
    code: int
    name: str
    """As ONNX writes it, in `tensor(float)`."""
    numpy_name: str
    packed_bits: int = 0
    """The size of an element, if several share a byte. NumPy gives each a byte of its own."""

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        try:
            home = np if hasattr(np, self.numpy_name) else importlib.import_module("ml_dtypes")
        except ImportError as error:
            message = f"NumPy has no type {self.name}\n  help: pip install ml_dtypes"
            raise Unsupported(message) from error
        scalar: type[np.generic] = getattr(home, self.numpy_name)
        return np.dtype(scalar)

    def to_raw(self, value: object, name: str) -> RawTensor:
        """The input `name`, with no copy if `value` is a contiguous array of this type."""
        if self is STRING:
            return _strings_to_raw(value, name)
        if type(value) is not np.ndarray or value.dtype != self.dtype:
            value = self.convert(value, name)
        data = value if value.flags.c_contiguous else np.ascontiguousarray(value)
        return self.code, value.shape, self._pack(data) if self.packed_bits else data

    def from_raw(self, shape: Shape, data: Any) -> NDArray[Any]:
        if self is STRING:
            return np.array(data, object).reshape(shape)
        return np.ndarray(
            shape, self.dtype, self._unpack(data, shape) if self.packed_bits else data
        )

    def convert(self, value: object, name: str) -> NDArray[Any]:
        """Python's own numbers take this type. Anything that has a type must have this one."""
        is_untyped = isinstance(value, list | tuple) or type(value) in (bool, int, float)
        try:
            array = np.asarray(value, self.dtype if is_untyped else None)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(
                f'input "{name}" is not a tensor({self.name}): {error}'
            ) from error
        if array.dtype.newbyteorder("=") != self.dtype and array.dtype != self.dtype:
            given = array.dtype if hasattr(value, "dtype") else type(value).__name__
            raise InvalidArgument(
                f'input "{name}" is {given}, but must be {self.dtype}\n'
                f'  help: pass numpy.asarray(value, "{self.dtype}")'
            )
        return array.astype(self.dtype, copy=False)

    def _pack(self, array: NDArray[Any]) -> NDArray[np.uint8]:
        column = array.reshape(-1, 1).view(np.uint8)
        bits = np.unpackbits(column, axis=1, count=self.packed_bits, bitorder="little")
        return np.packbits(bits, bitorder="little")

    def _unpack(self, data: NDArray[np.uint8], shape: Shape) -> NDArray[np.uint8]:
        bits = np.unpackbits(data, count=math.prod(shape) * self.packed_bits, bitorder="little")
        return np.packbits(bits.reshape(-1, self.packed_bits), axis=1, bitorder="little")


def _strings_to_raw(value: object, name: str) -> RawTensor:
    def text(item: object) -> str:
        if isinstance(item, list | tuple) or value is None:
            raise InvalidArgument(f'input "{name}" is not a tensor(string)')
        return item.decode() if isinstance(item, bytes) else str(item)

    array = np.asarray(value, None if hasattr(value, "dtype") else object)
    if array.dtype.kind not in "OSTU":
        raise InvalidArgument(f'input "{name}" is {array.dtype}, but must hold strings')
    items = [*array.reshape(-1).tolist(), ""]
    try:
        try:
            joined = "\0".join(items)
        except TypeError:
            joined = "\0".join([*map(text, items[:-1]), ""])
        data = joined.encode()
    except UnicodeError as error:
        raise InvalidArgument(f'input "{name}" has text that is not UTF-8') from error
    if data.count(0) != array.size:
        raise InvalidArgument(f'input "{name}" has a string with a NUL character')
    return STRING.code, array.shape, data


STRING = ElementType(8, "string", "object_")

TYPES = {
    element.code: element
    for element in [
        ElementType(1, "float", "float32"),
        ElementType(2, "uint8", "uint8"),
        ElementType(3, "int8", "int8"),
        ElementType(4, "uint16", "uint16"),
        ElementType(5, "int16", "int16"),
        ElementType(6, "int32", "int32"),
        ElementType(7, "int64", "int64"),
        STRING,
        ElementType(9, "bool", "bool_"),
        ElementType(10, "float16", "float16"),
        ElementType(11, "double", "float64"),
        ElementType(12, "uint32", "uint32"),
        ElementType(13, "uint64", "uint64"),
        ElementType(16, "bfloat16", "bfloat16"),
        ElementType(17, "float8e4m3fn", "float8_e4m3fn"),
        ElementType(18, "float8e4m3fnuz", "float8_e4m3fnuz"),
        ElementType(19, "float8e5m2", "float8_e5m2"),
        ElementType(20, "float8e5m2fnuz", "float8_e5m2fnuz"),
        ElementType(21, "uint4", "uint4", 4),
        ElementType(22, "int4", "int4", 4),
        ElementType(23, "float4e2m1", "float4_e2m1fn", 4),
        ElementType(24, "float8e8m0", "float8_e8m0fnu"),
        ElementType(25, "uint2", "uint2", 2),
        ElementType(26, "int2", "int2", 2),
        ElementType(27, "float6e2m3", "float6_e2m3fn", 6),
        ElementType(28, "float6e3m2", "float6_e3m2fn", 6),
    ]
}


def type_of(dtype: np.dtype[Any]) -> ElementType | None:
    """The ONNX type for one of NumPy's, if there is one."""
    if dtype.kind in "OSTU":
        return STRING
    name = dtype.name
    return next((each for each in TYPES.values() if each.numpy_name.rstrip("_") == name), None)


def constant_to_raw(value: object, name: str) -> RawTensor:
    """`value` in the type that NumPy gives it. The compiler casts it to its input's."""
    array = np.asarray(value)
    if (element := type_of(array.dtype)) is None:
        raise InvalidArgument(f'the constant "{name}" is {array.dtype}, which olc lacks')
    return element.to_raw(value if element is STRING else array, name)
