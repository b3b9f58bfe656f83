"""Makes a table's columns of a model's outputs."""

import math
from typing import Any

import numpy as np
import pyarrow as pa

from .._errors import InvalidArgument
from .._ports import Port
from .._tensors import STRING, Shape


class Output:
    """One column, of lists if a row has several elements, or one for each class of a ZipMap."""

    def __init__(self, port: Port) -> None:
        self._port = port
        self._sizes = [] if port.shape[1:] == [1] else port.shape[1:]
        if port.element is STRING:
            self._element = pa.string()
        elif port.element.dtype.kind in "fiub":
            self._element = pa.from_numpy_dtype(port.element.dtype)
        else:
            # Arrow lacks the small types, all of whose values this one has.
            self._element = pa.float32() if "float" in port.element.name else pa.int8()

    def fields(self) -> list[pa.Field]:
        name = self._port.name
        if self._port.labels is not None:
            return [pa.field(f"{name}_{label}", self._element) for label in self._port.labels]
        kind = self._element
        for size in reversed(self._sizes):
            kind = pa.list_(kind, size if isinstance(size, int) and size else -1)
        return [pa.field(name, kind)]

    def convert(self, shape: Shape, data: Any, rows: int) -> list[pa.Array]:
        # A Squeeze takes away the axis of a single row.
        if rows == 1 and len(shape) == len(self._port.shape) - 1:
            shape = (1, *shape)
        if shape[:1] != (rows,) or len(shape) != len(self._port.shape):
            raise InvalidArgument(
                f'output "{self._port.name}" has shape {list(shape)} for {rows} rows, '
                "so it is no column\n  help: choose the others with outputs=[...]"
            )
        if self._port.element is STRING:
            values = pa.array(data, self._element)
        else:
            array = self._port.element.from_raw(shape, data)
            array = array.astype(self._element.to_pandas_dtype(), copy=False)
            if self._port.labels is not None:
                return [pa.array(column) for column in np.ascontiguousarray(array.T)]
            values = pa.array(array.reshape(-1))
        for axis in range(len(self._sizes), 0, -1):
            if isinstance(self._sizes[axis - 1], int) and shape[axis]:
                values = pa.FixedSizeListArray.from_arrays(values, shape[axis])
            else:
                starts = np.arange(math.prod(shape[:axis]) + 1) * shape[axis]
                values = pa.ListArray.from_arrays(pa.array(starts, pa.int32()), values)
        return [values]
