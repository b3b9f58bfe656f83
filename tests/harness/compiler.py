"""Runs `olc compile`."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from .tensors import Tensors

MODEL_NAME = "m"  # the prefix of every library's symbols


class CompileError(Exception):
    pass


@dataclass(frozen=True)
class Compiler:
    olc: Path
    flags: tuple[str, ...] = ()

    def with_flags(self, *flags: str) -> "Compiler":
        return replace(self, flags=self.flags + flags)

    def pinned_to(self, feed: Tensors) -> "Compiler":
        shapes = {name: ",".join(map(str, array.shape)) for name, array in feed.items()}
        return self.with_flags(*(f"--input-shape={n}={s}" for n, s in shapes.items() if s))

    def command(self, model: Path, output: Path) -> list[str]:
        paths = [str(model), "-o", str(output)]
        return [str(self.olc), "compile", *paths, "--name", MODEL_NAME, *self.flags]

    def compile(self, model: Path, output: Path) -> None:
        command = self.command(model, output)
        result = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if result.returncode:
            raise CompileError(f"olc compile exits with {result.returncode}: {result.stderr}")
