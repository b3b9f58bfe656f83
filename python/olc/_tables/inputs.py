"""Makes a model's inputs of a table's columns."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .. import _native
from .._errors import InvalidArgument
from .._ports import Port
from .._tensors import STRING, RawTensor

# How many of a table's names a message lists.
SHOWN = 20


def _as_exported(name: str) -> str:
    """The name of the input that skl2onnx makes for a column."""
    plain = re.sub(r"[^\w+]", "_", name)
    return f"_{plain}" if plain[:1].isdigit() else plain


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or _is_fixed_list(kind)


def _is_fixed_list(kind: pa.DataType) -> bool:
    return bool(pa.types.is_fixed_size_list(kind))


def _is_text(kind: pa.DataType) -> bool:
    tests = [pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view]
    tests += [pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view]
    return any(test(kind) for test in tests)


def _is_number(kind: pa.DataType) -> bool:
    tests = [pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal]
    return any(test(kind) for test in tests)


def find_columns(port: Port, names: Sequence[str], *, is_only_input: bool) -> list[str]:
    """The columns for an input that the caller has named none for."""
    matching = [port.name] if port.name in names else []
    matching = matching or [name for name in names if _as_exported(name) == port.name]
    if len(matching) > 1:
        raise InvalidArgument(f'the columns {matching} all stand for input "{port.name}"')
    if matching:
        return matching
    width = port.shape[1] if len(port.shape) == 2 else None
    if is_only_input and len(names) > 1 and width == len(names):
        return list(names)
    listed = ", ".join([*map(repr, names[:SHOWN]), *["..."] * (len(names) > SHOWN)])
    count = f"{width} columns" if isinstance(width, int) and width > 1 else "column"
    raise InvalidArgument(
        f'the table has no column "{port.name}"\n  help: it has {listed}; '
        f"name the {count} for that input with columns={{{port.name!r}: ...}}"
    )


@dataclass(frozen=True)
class Input:
    """An input of the model, with one column, or with one for each place along its second axis."""

    port: Port
    columns: list[str]

    def check(self, schema: pa.Schema) -> None:
        """Refuses columns of the wrong kinds before any row is read."""
        for name in self.columns:
            kind = schema.field(name).type
            while pa.types.is_dictionary(kind) or (_is_list(kind) and len(self.columns) == 1):
                kind = kind.value_type
            self._require_kind(name, kind)

    def convert(self, block: pa.RecordBatch) -> RawTensor:
        if len(self.columns) == 1:
            name = self.columns[0]
            values, shape = self._flatten(name, block.column(name))
            parts = [(name, values)]
        else:
            shape = (block.num_rows, len(self.columns))
            parts = [(name, block.column(name)) for name in self.columns]
        shape = self._fit(shape)
        if self.port.element is STRING:
            strings = [self._strings(name, values) for name, values in parts]
            return STRING.code, shape, _native.join_rows(strings, len(parts[0][1]))
        columns = [self._numbers(name, values) for name, values in parts]
        array = np.empty((len(columns[0]), len(columns)), self.port.element.dtype)
        # A double beyond the range of a narrower float becomes an infinity, as in NumPy.
        with np.errstate(over="ignore"):
            for position, column in enumerate(columns):
                array[:, position] = column
        return self.port.to_raw(array.reshape(shape))

    def _misfit(self, column: str, problem: str) -> InvalidArgument:
        return InvalidArgument(
            f'column "{column}" {problem}, so it cannot be input "{self.port.name}"'
        )

    def _require_kind(self, column: str, kind: pa.DataType) -> None:
        fits = _is_text if self.port.element is STRING else _is_number
        if not fits(kind) and not pa.types.is_null(kind):
            raise self._misfit(column, f"holds {kind} rather than {self.port.element.name}")

    def _flatten(self, column: str, values: pa.Array) -> tuple[pa.Array, tuple[int, ...]]:
        """The elements of a column that may hold lists, and their shape."""
        shape = [len(values)]
        while _is_list(values.type):
            if values.null_count:
                raise self._misfit(column, "has a null in place of a list")
            lengths = pc.min_max(pc.list_value_length(values)).as_py()
            if lengths["min"] != lengths["max"]:
                raise self._misfit(
                    column, f"has lists of {lengths['min']} to {lengths['max']} items"
                )
            shape.append(lengths["max"] or 0)
            values = values.flatten()
        return values, tuple(shape)

    def _fit(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The input's shape for data of `shape`, whose rows may be flat."""
        rows, *given = shape
        sizes = self.port.shape[1:]
        fixed = [size for size in sizes if isinstance(size, int)]
        if len(given) == len(sizes):
            pairs = zip(sizes, given, strict=True)
            if all(size == own for size, own in pairs if isinstance(size, int)):
                return shape
        elif len(fixed) == len(sizes) and math.prod(fixed) == math.prod(given):
            return rows, *fixed
        elif not given and math.prod(fixed) == 1:
            return rows, *[1] * len(sizes)
        raise InvalidArgument(
            f'input "{self.port.name}" takes rows of shape {sizes}, '
            f"and the columns {self.columns[:SHOWN]} have rows of shape {given}"
        )

    def _plain(self, column: str, values: pa.Array) -> pa.Array:
        # pandas takes a column with nothing in it for one of numbers.
        if values.null_count == len(values):
            return pa.nulls(len(values))
        if pa.types.is_dictionary(values.type):
            # Arrow cannot pick among views.
            entries = values.dictionary
            is_view = pa.types.is_string_view(entries.type)
            values = (entries.cast(pa.large_string()) if is_view else entries).take(values.indices)
        self._require_kind(column, values.type)
        return values

    def _numbers(self, column: str, values: pa.Array) -> NDArray[Any]:
        """A null is a NaN. An input of integers takes only those that it can hold."""
        values = self._plain(column, values)
        element = self.port.element
        if "float" in element.name or element.name == "double":
            is_plain = pa.types.is_floating(values.type) or pa.types.is_integer(values.type)
            values = values if is_plain else values.cast(pa.float64(), safe=False)
        elif values.null_count:
            raise self._misfit(column, f"has nulls, which {element.name} lacks")
        else:
            # Arrow takes any number for a boolean.
            is_number_for_flag = element.name == "bool" and not pa.types.is_boolean(values.type)
            try:
                values = values.cast(
                    pa.uint8() if is_number_for_flag else pa.from_numpy_dtype(element.dtype)
                )
            except pa.ArrowException as error:
                raise self._misfit(column, f"does not fit {element.name} ({error})") from None
            if is_number_for_flag and pc.any(pc.greater(values, 1)).as_py():
                raise self._misfit(column, "does not fit bool")
        array: NDArray[Any] = values.to_numpy(zero_copy_only=False)
        return array

    def _strings(self, column: str, values: pa.Array) -> tuple[NDArray[Any], NDArray[Any]]:
        """Where each string starts and the last ends, and their bytes. A null is an empty string."""
        try:
            values = self._plain(column, values).cast(pa.large_string())
        except pa.ArrowInvalid:
            raise self._misfit(column, "has bytes that are not UTF-8") from None
        values = values.fill_null("") if values.null_count else values
        _, offsets, data = values.buffers()
        offsets = np.frombuffer(offsets, np.int64, len(values) + 1, 8 * values.offset)
        data = np.frombuffer(data or b"", np.uint8)
        if not data[offsets[0] : offsets[-1]].all():
            raise self._misfit(column, "has a string with a NUL character")
        return offsets, data
