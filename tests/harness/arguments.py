"""What the command lines of the suites and of the benchmark share."""

import argparse
import fnmatch
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def program(text: str) -> Path:
    path = shutil.which(text)
    if path is None:
        raise argparse.ArgumentTypeError(f"{text} is not a program")
    return Path(path).absolute()


def words(text: str) -> tuple[str, ...]:
    return tuple(shlex.split(text))


def add_cases_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cases",
        type=lambda text: Path(text).absolute(),
        default=TARGET / "cases",
        metavar="FOLDER",
        help="where the cases are kept, as SUITE/NAME (default: target/cases)",
    )


def add_olc(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--olc", type=program, help="the compiler (default: build this checkout's)")


def build_olc(release: bool) -> Path:
    profile = ["--release"] if release else []
    command = ["cargo", "build", "--locked", "--bin", "olc", "--target-dir", str(TARGET), *profile]
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        raise SystemExit("olc does not build")
    return TARGET / ("release" if release else "debug") / "olc"


def suite_of(pattern: str) -> str:
    return pattern.partition("/")[0]


def matching(pattern: str, names: Iterable[str]) -> list[str]:
    """Those of a suite's `names` that match `SUITE` or `SUITE/GLOB`. There must be some."""
    matches = fnmatch.filter(names, pattern.partition("/")[2] or "*")
    if not matches:
        raise SystemExit(f"no case matches {pattern}")
    return matches
