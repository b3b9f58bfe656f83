"""A refused compilation exits with 1, or 2 for bad usage, names the cause and changes no file."""

import os
import re
import resource
import shlex
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from ..syntax import importing, parse
from ..values import i64
from .files import KERNEL, dense, nested, other_formats, with_kernel, with_kernel_in, with_opset

# Takes the compiler and an empty folder, and describes what went wrong.
Check = Callable[[Path, Path], str | None]

# No small file, however bad, may cost more than these.
CPU_SECONDS = 10
ADDRESS_SPACE = 4 << 30
OUTPUT_BYTES = 64 << 20

ACCEPTED = (0,)
REFUSED = (1,)
BAD_USAGE = (2,)

MODEL = "model.onnx"
INNER_MODEL = f"inner/{MODEL}"
EARLIER_OUTPUTS = {"out.so": b"earlier library", "out.h": b"earlier header"}


@dataclass(frozen=True)
class Compilation:
    files: dict[str, bytes]
    facts: tuple[str, ...] = ()
    flags: str = ""
    exits: tuple[int, ...] = REFUSED
    model: str = MODEL
    output: str = "out.so"

    def __call__(self, olc: Path, folder: Path) -> str | None:
        _write(folder, self.files)
        for earlier in {}, EARLIER_OUTPUTS:
            _write(folder, earlier)
            before = _snapshot(folder)
            result = self._compile(olc, folder)
            message = " ".join(result.stderr.split())
            if result.returncode not in self.exits:
                expected = " or ".join(map(str, self.exits))
                return f"exit {result.returncode}, expected {expected}: {message}"
            if result.returncode in ACCEPTED:
                output = folder / self.output
                size = output.stat().st_size if output.is_file() else 0
                return None if 0 < size < OUTPUT_BYTES else f"the output has {size} bytes"
            if "panicked at" in message:
                return f"it panicked: {message}"
            if absent := [fact for fact in self.facts if not re.search(fact, message)]:
                return f"the message does not name {' and '.join(absent)}: {message}"
            if changed := before.items() ^ _snapshot(folder).items():
                return f"it refused, but changed {sorted({path.name for path, _ in changed})}"
        return None

    def _compile(self, olc: Path, folder: Path) -> subprocess.CompletedProcess[str]:
        """The paths are relative, so that no fact matches a temporary name by chance."""
        return subprocess.run(
            [olc, "compile", self.model, "-o", self.output, *shlex.split(self.flags)],
            cwd=folder,
            preexec_fn=_limit_resources,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )


def _limit_resources() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))


def _write(folder: Path, files: dict[str, bytes]) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _snapshot(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def of(
    model: onnx.ModelProto,
    *facts: str,
    flags: str = "",
    exits: tuple[int, ...] = REFUSED,
    output: str = "out.so",
) -> Compilation:
    return Compilation({MODEL: model.SerializeToString()}, facts, flags, exits, output=output)


def good_models() -> dict[str, Check]:
    """These succeed, which shows that the others are refused for the cause that they state."""
    external = {MODEL: with_kernel_in("weights.bin"), "weights.bin": KERNEL}
    return {
        **{f"good_{k}": of(dense(), exits=ACCEPTED, output=f"out.{k}") for k in ("o", "a", "so")},
        "good_flags": of(dense(), flags="--dim batch=2 --cpu avx2 --name net", exits=ACCEPTED),
        "good_input_shape": of(dense(), flags="--input-shape pixels=1,3,4", exits=ACCEPTED),
        "good_external_data": Compilation(external, exits=ACCEPTED),
        "good_nesting": Compilation({MODEL: nested(3)}, exits=ACCEPTED),
    }


def bad_files() -> dict[str, Check]:
    beside = with_kernel_in("weights.bin")
    far = with_kernel_in("weights.bin", 2**63 - 8)
    return {
        "missing_file": Compilation({}, (MODEL,)),
        "directory": Compilation({f"{MODEL}/notes.txt": b""}, (MODEL,)),
        **{name: Compilation({MODEL: file}, (MODEL,)) for name, file in other_formats().items()},
        "external_data_missing": Compilation({MODEL: beside}, ("weights.bin",)),
        "external_data_short": Compilation(
            {MODEL: beside, "weights.bin": KERNEL[:-1]}, ("weights.bin",)
        ),
        "external_data_far_offset": Compilation(
            {MODEL: far, "weights.bin": KERNEL}, ("weights|kernel",)
        ),
        "external_data_above_the_folder": _data_outside("../outside.bin"),
        "external_data_at_an_absolute_path": _data_at_an_absolute_path,
    }


def _data_outside(location: str) -> Compilation:
    files = {INNER_MODEL: with_kernel_in(location), "outside.bin": KERNEL}
    return Compilation(files, ("outside.bin",), model=INNER_MODEL)


def _data_at_an_absolute_path(olc: Path, folder: Path) -> str | None:
    return _data_outside(str(folder / "outside.bin"))(olc, folder)


def bad_graphs() -> dict[str, Check]:
    unknown = dense("t = org.example.Frobnicate(pixels) y = org.example.Quuxify(t)")
    cycle = dense("[first] ping = Add(pixels, pong) [second] pong = Neg(ping) y = Abs(pong)")
    return {
        "unknown_operators": of(importing("org.example", 1, unknown), "Frobnicate", "Quuxify"),
        "opset_999": of(with_opset(999), "999"),
        "cycle": of(cycle, r"\b(first|second|ping|pong)\b"),
        "undefined_input": of(dense("y = Add(pixels, phantom)"), "phantom"),
        "undefined_output": of(parse("(float[1] x) => (float[1] orphan) {y = Neg(x)}"), "orphan"),
        "too_few_inputs": of(dense("[project] y = MatMul(pixels)"), "project"),
        "axis_out_of_range": of(dense("[squash] y = Softmax<axis=7>(pixels)"), "squash"),
        "matmul_shapes_differ": of(dense(rows=57), "project", "57"),
        "raw_data_too_short": of(with_kernel([4, 3], 44), "kernel"),
        "raw_data_too_long": of(with_kernel([4, 3], 52), "kernel"),
        "negative_initializer_dims": of(with_kernel([-4, -3], 48), "kernel"),
        # The number of elements wraps around to 12, which the 48 bytes would satisfy.
        "overflowing_initializer_dims": of(with_kernel([2**62 + 3, 4], 48), "kernel"),
        "subgraphs_200_deep": Compilation({MODEL: nested(200)}, (f"{MODEL}|choice",)),
    }


def dangerous_constants() -> dict[str, Check]:
    """A compiler may leave these for the run, but must not die of working them out."""
    fill = "(float[1] x) => (float[?,?] y) { [fill] big = ConstantOfShape(size) y = Add(big, x) }"
    divide = """(int32[2] x) => (int32[2] y) {
        [divide] q = Div(a, b) [modulo] r = Mod(a, b) s = Add(q, r) y = Add(x, s) }"""
    huge = parse(fill, size=i64([10**5, 10**5]))
    undefined = parse(divide, a=np.array([1, -(2**31)], np.int32), b=np.array([0, -1], np.int32))
    return {
        "constant_of_40_gb": of(huge, "fill|big", exits=ACCEPTED + REFUSED),
        "constant_division_by_zero": of(undefined, "divide|modulo", exits=ACCEPTED + REFUSED),
    }


def bad_flags() -> dict[str, Check]:
    return {
        "unknown_flag": of(dense(), "--turbo", flags="--turbo", exits=BAD_USAGE),
        "unknown_cpu": of(dense(), "abacus9", flags="--cpu abacus9", exits=BAD_USAGE),
        "dim_not_a_number": of(dense(), "many", flags="--dim batch=many", exits=BAD_USAGE),
        "dim_not_in_the_model": of(
            dense(), "tokens", "batch", "frames", flags="--dim tokens=8", exits=BAD_USAGE
        ),
        "input_shape_of_wrong_rank": of(
            dense(), "pixels", flags="--input-shape pixels=1,3,224,224", exits=BAD_USAGE
        ),
    }


def bad_outputs() -> dict[str, Check]:
    files = {MODEL: dense().SerializeToString(), "taken": b""}
    checks: dict[str, Check] = {
        "output_folder_is_a_file": Compilation(files, ("taken",), output="taken/out.so")
    }
    if os.geteuid() != 0:  # Permissions do not bind root.
        checks["read_only_output_folder"] = _read_only_output_folder
    return checks


def _read_only_output_folder(olc: Path, folder: Path) -> str | None:
    (folder / "locked").mkdir(0o555)
    return of(dense(), "locked", output="locked/out.so")(olc, folder)


CHECKS = (
    good_models() | bad_files() | bad_graphs() | dangerous_constants() | bad_flags() | bad_outputs()
)
