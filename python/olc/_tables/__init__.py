"""Scores tables. These modules need pyarrow, so nothing imports them until they are used."""

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise ModuleNotFoundError("olc reads tables with pyarrow: pip install pyarrow") from error
