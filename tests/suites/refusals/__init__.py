"""The `refusals` suite: olc turns bad input into a clear error, when compiling and in a run.

A check gives regular expressions for the names that a message must hold. The wording is free.
"""

import tempfile
from pathlib import Path

from . import compiling, running

CHECKS = compiling.CHECKS | running.CHECKS


def check(name: str, olc: Path) -> str | None:
    """Describes how olc fails the check."""
    with tempfile.TemporaryDirectory() as folder:
        return CHECKS[name](olc, Path(folder))
