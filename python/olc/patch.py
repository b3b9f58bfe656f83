"""Runs an unchanged program with olc in place of ONNX Runtime.

python -m olc.patch app.py ARGUMENTS
python -m olc.patch --fallback -m module ARGUMENTS
"""

import argparse
import os
import subprocess
import sys

from ._install import FALLBACK_VARIABLE, STAND_IN


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m olc.patch",
        usage="%(prog)s [--fallback] (PROGRAM | -m MODULE | -c CODE) [ARGUMENTS ...]",
        description="Runs a Python program in which `import onnxruntime` gives olc.",
    )
    parser.add_argument(
        "--fallback", action="store_true", help="give a model that olc refuses to ONNX Runtime"
    )
    # Only the first argument can be for olc. The rest are Python's and the program's.
    own, first = parser.parse_known_args(sys.argv[1:2])
    command = [*first, *sys.argv[2:]]
    if not command:
        parser.error("name a program to run")
    # A new interpreter starts the program just as it would have, and its children inherit these.
    path = os.pathsep.join(filter(None, [STAND_IN, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, FALLBACK_VARIABLE: str(int(own.fallback))}
    if sys.platform == "win32":
        # There `execve` would leave the program running, and end this process at once.
        sys.exit(subprocess.call([sys.executable, *command], env=environment))
    os.execve(sys.executable, [sys.executable, *command], environment)


if __name__ == "__main__":
    main()
