"""Installs the Python packages that only some work needs, when it is asked for."""

import importlib
import subprocess
import sys
from functools import cache
from pathlib import Path


def pip(*arguments: str | Path) -> None:
    quiet = ["--quiet", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", *quiet, *arguments], check=True)


@cache
def install(requirements: Path, *flags: str) -> None:
    pip("install", *flags, "--requirement", requirements)
    importlib.invalidate_caches()
