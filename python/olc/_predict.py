"""Scores the rows of a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._session import InferenceSession


def predict(
    session: InferenceSession,
    table: Any,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    outputs: Sequence[str] | None = None,
    block_rows: int | None = None,
) -> Any:
    """Runs a model on every row of a table, and returns its outputs as a table of the same kind.

    It needs pyarrow. The first axis of each input and output must be that of the rows.

    Args:
        session: The model.
        table: A pandas or Polars `DataFrame`, an Arrow table or batch, or any Arrow stream. A
            stream gives a `pyarrow.RecordBatchReader`, which scores as it is read.
        columns: The column for an input, or a list with one for each of its features. Any other
            input takes the column of its own name. A model's only input, if it has just as many
            features as the table has columns, takes them all in order.
        outputs: Those to give, if not all. A ZipMap gives a column for each class.
        block_rows: How many rows the model is given at once.
    """
    from ._tables.frames import score_table
    from ._tables.scorer import Scorer

    if not isinstance(session, InferenceSession):
        raise TypeError(f"session must be an olc.InferenceSession, not {type(session).__name__}")
    form = session._compiled("score a table").plain("score a table")
    return score_table(table, lambda names: Scorer(form, names, columns or {}, outputs, block_rows))
