"""Scores a DataFrame of Apache Spark. The executors need olc and pyarrow, and compile nothing."""

import platform
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from ._options import ModelOptions, Path, source
from ._session import InferenceSession, is_library

__all__ = ["predict"]

# Between them, they suit every x86-64 processor that an executor may have.
X86_CPUS = "avx512-vnni,avx512,avx2,sse4.2"


def predict(
    dataframe: Any,
    model: Path | bytes | InferenceSession,
    *,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    keep: Sequence[str] | None = None,
    block_rows: int | None = None,
    **options: Unpack[ModelOptions],
) -> Any:
    """Returns a DataFrame with the model's outputs as further columns.

    The model is compiled once, here, for several processors, and the code travels with the job.
    Columns are matched and converted as by `olc.predict`. One of `pyspark.ml`'s vectors is a list.

    Args:
        dataframe: The rows.
        model: An ONNX file's path or contents, a shared library's path, or a session.
        columns: The column for an input, or a list with one for each of its features.
        keep: The columns of `dataframe` for the result to have, if not all.
        block_rows: How many rows the model is given at once.
        options: See `ModelOptions`. `outputs` chooses what to add.
    """
    from ._tables.spark import score_dataframe

    if isinstance(model, InferenceSession):
        if options:
            raise TypeError(f"a session is already compiled, and takes no {', '.join(options)}")
        session = model
    elif platform.machine() != "x86_64" or is_library(source(model)):
        session = InferenceSession(model, **options)
    else:
        for_all: ModelOptions = {"cpu": X86_CPUS}
        session = InferenceSession(model, **(for_all | options))
    return score_dataframe(dataframe, session, columns or {}, keep, block_rows)
