"""Runs a model on the rows of Arrow's batches, a block at a time."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from .._engine.arguments import Argument
from .._engine.form import Form
from .._errors import InvalidArgument, Unsupported
from .._options import size
from .inputs import Input, find_columns
from .outputs import Output

Columns = Mapping[str, str | Sequence[str]]

# A block has about so many elements in its inputs, which then stay in the cache.
BLOCK_ELEMENTS = 1 << 20
MAX_BLOCK_ROWS = 1 << 16
# The rows of a model with open sizes, such as a text encoder, may each need much memory.
OPEN_BLOCK_ROWS = 64


class Scorer:
    def __init__(
        self,
        form: Form,
        names: Sequence[str],
        columns: Columns,
        outputs: Sequence[str] | None,
        block_rows: int | None,
    ) -> None:
        """Matches the model's inputs to the columns with these `names`."""
        self._form = form
        numbers = form.find(outputs) if outputs else range(len(form.outputs))
        chosen = [form.outputs[number] for number in dict.fromkeys(numbers)]
        for each in [*form.inputs, *chosen]:
            if type(each) is not Argument or not each.ports[0].shape:
                raise Unsupported(f'"{each.name}" has no axis for the rows of a table')
        if not form.inputs:
            raise Unsupported("the model has no input for the rows of a table")
        if not isinstance(columns, Mapping):
            example = {form.inputs[0].name: columns}
            raise TypeError(f"columns must map inputs to columns, as in {example}")
        if unknown := sorted(columns.keys() - form.input_names):
            known = [each.name for each in form.inputs]
            raise InvalidArgument(f'the model has no input "{unknown[0]}"\n  help: it has {known}')
        self._inputs = [self._input(each, names, columns) for each in form.inputs]
        self.columns = list(dict.fromkeys(name for each in self._inputs for name in each.columns))
        """Those that it reads."""
        counts = collections.Counter(names)
        for name in self.columns:
            if counts[name] != 1:
                problem = "several columns" if counts[name] else "no column"
                raise InvalidArgument(f'the table has {problem} "{name}"')
        self._positions = [form.position(each.name) for each in chosen]
        self._outputs = [Output(each.ports[0]) for each in chosen]
        self.schema = pa.schema([field for each in self._outputs for field in each.fields()])
        """That of what it gives."""
        self._least_rows, most = self._row_range()
        if block_rows is not None and size(block_rows, "block_rows") == 0:
            raise InvalidArgument("block_rows cannot be 0")
        self.block_rows = max(self._least_rows, min(block_rows or self._usual_rows(), most))

    def _input(self, argument: Argument, names: Sequence[str], columns: Columns) -> Input:
        port = argument.ports[0]
        if (given := columns.get(argument.name)) is None:
            return Input(port, find_columns(port, names, is_only_input=len(self._form.inputs) == 1))
        if not (listed := [str(given)] if isinstance(given, str | int) else list(map(str, given))):
            raise InvalidArgument(f'input "{argument.name}" is given no columns')
        return Input(port, listed)

    def _row_range(self) -> tuple[int, int]:
        """The fewest and the most rows that the model takes at once."""
        least, most = 1, 1 << 48
        for rows in (each.port.shape[0] for each in self._inputs):
            known = {"min": rows, "max": rows} if isinstance(rows, int) else {}
            known = self._form.description.get("ranges", {}).get(rows, known)
            least, most = max(least, known.get("min") or 1), min(most, known.get("max") or most)
        return least, most

    def _usual_rows(self) -> int:
        elements = 0
        for each in self._inputs:
            sizes = [size for size in each.port.shape[1:] if isinstance(size, int)]
            if len(sizes) < len(each.port.shape) - 1 and len(each.columns) == 1:
                return OPEN_BLOCK_ROWS
            elements += max(math.prod(sizes), len(each.columns))
        return min(BLOCK_ELEMENTS // elements, MAX_BLOCK_ROWS)

    def check(self, schema: pa.Schema) -> None:
        for each in self._inputs:
            each.check(schema)

    def score(self, batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """Gives a batch for each block of rows, in order."""
        batch = batch.select(self.columns)
        for start in range(0, batch.num_rows, self.block_rows):
            yield self._score_block(batch.slice(start, self.block_rows))

    def _score_block(self, block: pa.RecordBatch) -> pa.RecordBatch:
        rows = block.num_rows
        if rows < self._least_rows:
            block = block.take(np.minimum(np.arange(self._least_rows), rows - 1))
        inputs = [each.convert(block) for each in self._inputs]
        raws = self._form.program.run(inputs, self._positions, [])
        pairs = zip(self._outputs, raws, strict=True)
        arrays = [array for each, raw in pairs for array in each.convert(*raw, block.num_rows)]
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema).slice(0, rows)
