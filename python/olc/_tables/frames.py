"""Takes each kind of table apart into Arrow's batches, and gives back a table of the same kind."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._errors import InvalidArgument
from .scorer import Scorer

MakeScorer = Callable[[Sequence[str]], Scorer]


def _is(table: object, library: str, kind: str) -> bool:
    """A table cannot be from a library that has not been imported."""
    return library in sys.modules and isinstance(table, getattr(sys.modules[library], kind))


def score_table(table: Any, make_scorer: MakeScorer) -> Any:
    if _is(table, "pandas", "DataFrame"):
        return _score_pandas(table, make_scorer([str(name) for name in table.columns]))
    if _is(table, "polars", "DataFrame"):
        scorer = make_scorer(table.columns)
        for name in scorer.columns:
            try:
                table.select(name).clear().to_arrow()
            except pa.ArrowException:
                raise InvalidArgument(
                    f'column "{name}" holds {table[name].dtype}, which Arrow lacks'
                ) from None
        slices = table.select(scorer.columns).iter_slices(scorer.block_rows)
        batches = (batch for part in slices for batch in part.to_arrow().to_batches())
        return sys.modules["polars"].from_arrow(_collect(scorer, batches))
    if isinstance(table, pa.RecordBatch):
        scored = score_table(pa.Table.from_batches([table]), make_scorer)
        return pa.record_batch(
            [column.combine_chunks() for column in scored.columns], scored.schema
        )
    if not hasattr(table, "__arrow_c_stream__") or hasattr(table, "to_frame"):
        hint = ": call its collect()" if hasattr(table, "collect") else ""
        raise TypeError(
            "a table is a pandas or Polars DataFrame, or an Arrow table or stream, "
            f"not {type(table).__name__}{hint}"
        )
    stream = pa.RecordBatchReader.from_stream(table)
    # pandas stores an index that has no name as a column, which is no feature.
    index = [name for name in stream.schema.names if name.startswith("__index_level_")]
    scorer = make_scorer([name for name in stream.schema.names if name not in index])
    scorer.check(stream.schema)
    if isinstance(table, pa.Table):
        return _collect(scorer, stream)
    return pa.RecordBatchReader.from_batches(scorer.schema, _scored(scorer, stream))


def _scored(scorer: Scorer, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield from scorer.score(batch)


def _collect(scorer: Scorer, batches: Iterable[pa.RecordBatch]) -> pa.Table:
    return pa.Table.from_batches(list(_scored(scorer, batches)), scorer.schema)


def _score_pandas(frame: Any, scorer: Scorer) -> Any:
    positions = {str(name): position for position, name in enumerate(frame.columns)}
    columns = {name: frame.iloc[:, positions[name]].array for name in scorer.columns}

    def part(name: str, start: int) -> pa.Array:
        try:
            block = columns[name][start : start + scorer.block_rows]
            is_sparse = hasattr(block, "to_dense")
            values = pa.array(block.to_dense() if is_sparse else block, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise InvalidArgument(f'column "{name}" cannot be converted: {error}') from None
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values

    starts = range(0, len(frame), scorer.block_rows)
    blocks = (pa.record_batch({name: part(name, start) for name in columns}) for start in starts)
    scored = _with_vectors_spread(_collect(scorer, blocks)).to_pandas()
    scored.index = frame.index
    return scored


def _with_vectors_spread(table: pa.Table) -> pa.Table:
    """A column for each place in a vector, of which pandas would make an object for each row."""
    names, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type
        if pa.types.is_fixed_size_list(kind) and not pa.types.is_nested(kind.value_type):
            names += [f"{name}_{place}" for place in range(kind.list_size)]
            columns += [pc.list_element(column, place) for place in range(kind.list_size)]
        else:
            names.append(name)
            columns.append(column)
    return pa.table(columns, names)
