"""Scores the partitions of a DataFrame of Apache Spark, which reach Python as Arrow's batches."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from pyspark.sql import functions, types
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_type

from .._errors import InvalidArgument
from .._session import InferenceSession
from .scorer import Columns, Scorer

# What the name of an output's column starts with, if the DataFrame already has that name.
PREFIX = "predicted_"
# Spark lacks the first of each pair.
WIDER = {
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
}


def _for_spark(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(_for_spark(kind.value_type))
    return WIDER.get(kind, kind)


def _added(outputs: pa.Schema, kept: Sequence[str]) -> pa.Schema:
    """The outputs in Spark's types, under names that are free. Spark ignores the case of names."""
    taken = {name.lower() for name in kept}
    fields = []
    for field in outputs:
        name = field.name
        while name.lower() in taken:
            name = PREFIX + name
        taken.add(name.lower())
        fields.append(pa.field(name, _for_spark(field.type)))
    return pa.schema(fields)


def _column(name: str) -> Any:
    """The column of just this name, in which a dot is no path."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _is_vector(dataframe: Any, name: str) -> bool:
    return isinstance(dataframe.schema[name].dataType, types.UserDefinedType)


def _as_features(dataframe: Any, name: str) -> Any:
    """A column to read. One of `pyspark.ml`'s vectors becomes a list."""
    if not _is_vector(dataframe, name):
        return _column(name)
    from pyspark.ml.functions import vector_to_array

    return vector_to_array(_column(name))


def score_dataframe(
    dataframe: Any,
    session: InferenceSession,
    columns: Columns,
    keep: Sequence[str] | None,
    block_rows: int | None,
) -> Any:
    names = list(dataframe.columns)
    kept = names if keep is None else [keep] if isinstance(keep, str) else list(keep)
    if unknown := [name for name in kept if name not in names]:
        raise InvalidArgument(f'the table has no column "{unknown[0]}" to keep')

    def make_scorer() -> Scorer:
        form = session._compiled("score a table").plain("score a table")
        return Scorer(form, names, columns, None, block_rows)

    scorer = make_scorer()
    read = scorer.columns
    features = [_as_features(dataframe, name) for name in read]
    kinds = [to_arrow_type(field.dataType) for field in dataframe.select(features).schema]
    scorer.check(pa.schema(zip(read, kinds, strict=True)))
    added = _added(scorer.schema, kept)
    # What is only read comes after what is kept.
    extra = [name for name in read if name not in kept or _is_vector(dataframe, name)]
    sent = [*map(_column, kept), *(_as_features(dataframe, name) for name in extra)]
    places = [len(kept) + extra.index(name) if name in extra else kept.index(name) for name in read]
    # Spark cannot map columns whose names have dots, so they travel by number.
    numbers = [f"_{n}" for n in range(len(sent) + len(added))]
    selected = dataframe.select(*sent).toDF(*numbers[: len(sent)])
    returned = numbers[: len(kept)] + numbers[len(sent) :]

    def score(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        scorer = make_scorer()
        for batch in batches:
            start = 0
            for scored in scorer.score(batch.select(places).rename_columns(read)):
                own = batch.slice(start, scored.num_rows).columns[: len(kept)]
                start += scored.num_rows
                new = [each.cast(kind) for each, kind in zip(scored, added.types, strict=True)]
                yield pa.record_batch([*own, *new], returned)

    results = from_arrow_schema(pa.schema(zip(numbers[len(sent) :], added.types, strict=True)))
    schema = types.StructType([*selected.schema.fields[: len(kept)], *results])
    return selected.mapInArrow(score, schema).toDF(*kept, *added.names)
