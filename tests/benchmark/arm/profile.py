"""Finds the innermost loops of a model for AArch64, and counts how often each goes round."""

import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness.case import DataSet
from harness.compiler import MODEL_NAME
from harness.emulator import Emulator
from harness.tensors import Tensors

OBJDUMP = "aarch64-linux-gnu-objdump"
INSTRUCTION_BYTES = 4
SVE_BITS = {"sve256": 256, "sve512": 512}
LANE_BITS = {"b": 8, "h": 16, "s": 32, "d": 64}
# The products that an instruction adds to each lane of its result.
PRODUCTS = {
    **dict.fromkeys(["fmla", "fmad", "fmadd", "mla", "smull", "smull2"], 1),
    **dict.fromkeys(["sdot", "usdot", "sudot", "bfmmla"], 4),
    **dict.fromkeys(["smmla", "usmmla"], 8),
    "bfdot": 2,
}
# qemu logs a line for each block of instructions that it enters, with the address as the second field.
COUNT_BLOCKS = "{ count[$2]++ } END { for (address in count) print address, count[address] }"


@dataclass(frozen=True)
class Instruction:
    function: str
    text: str
    is_branch: bool
    target: int | None
    multiply_adds: int


@dataclass(frozen=True)
class Loop:
    name: str
    body: list[str]
    multiply_adds: int  # in one iteration
    iterations: int
    spills: bool

    @property
    def work(self) -> int:
        return self.multiply_adds * self.iterations


@dataclass(frozen=True)
class Profile:
    loops: list[Loop]
    multiply_adds: int  # inside those and outside
    outputs: Tensors


def profile(emulator: Emulator, library: Path, data_set: DataSet) -> Profile:
    code = _disassemble(library, SVE_BITS.get(emulator.cpu, 0))
    log = library.with_name("log")
    os.mkfifo(log)
    counting = ["awk", "-F/", COUNT_BLOCKS, str(log)]
    with subprocess.Popen(counting, stdout=subprocess.PIPE, text=True) as counter:
        try:
            run = emulator.run(library, data_set, flags=["-d", "exec,nochain", "-D", str(log)])
            blocks = [line.split() for line in counter.communicate()[0].splitlines()]
        finally:
            counter.kill()
    base = run.entry - min(at for at, own in code.items() if own.function == f"{MODEL_NAME}_run")
    counts = _instruction_counts(code, {int(at, 16) - base: int(count) for at, count in blocks})
    total = sum(code[at].multiply_adds * count for at, count in counts.items())
    loops = [loop for at in counts if (loop := _loop_ending_at(at, code, counts))]
    return Profile(loops, total, run.outputs)


def _disassemble(library: Path, sve_bits: int) -> dict[int, Instruction]:
    command = [OBJDUMP, "--disassemble", "--no-show-raw-insn", str(library)]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    code = {}
    function = ""
    for line in listing.splitlines():
        if heading := re.fullmatch(r"\w+ <(.*)>:", line):
            function = heading[1]
        elif found := re.match(r" +(\w+):\t(\S+)\s*([^/<]*(?:/[mz][^/<]*)*)", line):
            address, mnemonic, operands = found.groups()
            is_branch = bool(re.fullmatch(r"b\..*|b|bl|blr|br|ret|[ct]bn?z", mnemonic))
            target = int(operands, 16) if mnemonic.startswith("b.") else None
            text = f"{mnemonic} {'.' if target else operands}"
            products = PRODUCTS.get(mnemonic, 0) * _lanes(operands, sve_bits)
            code[int(address, 16)] = Instruction(function, text, is_branch, target, products)
    return code


def _products(body: list[Instruction]) -> int:
    """Beside dot products, a multiply-add only scales their sums, and is not counted."""
    dots = [own for own in body if PRODUCTS.get(own.text.split()[0], 0) > 1]
    return sum(own.multiply_adds for own in dots or body)


def _lanes(operands: str, sve_bits: int) -> int:
    """Those of the first operand, or none for a general register."""
    if neon := re.match(r"v\d+\.(\d+)", operands):
        return int(neon[1])
    if sve := re.match(r"z\d+\.([bhsd])", operands):
        return sve_bits // LANE_BITS[sve[1]]
    return int(operands.startswith(("s", "d")))


def _instruction_counts(code: dict[int, Instruction], blocks: dict[int, int]) -> Counter[int]:
    """A block of qemu's ends at a branch, at the end of a page, or after so many instructions."""
    page_bytes = 4096
    longest = 512
    counts: Counter[int] = Counter()
    for start, count in blocks.items():
        end = min(start + longest * INSTRUCTION_BYTES, (start // page_bytes + 1) * page_bytes)
        for address in range(start, end, INSTRUCTION_BYTES):
            if address not in code:
                break
            counts[address] += count
            if code[address].is_branch:
                break
    return counts


def _loop_ending_at(end: int, code: dict[int, Instruction], counts: Counter[int]) -> Loop | None:
    """It has no other branch. An access through the stack pointer is taken for a spill."""
    start = code[end].target
    if start is None or start > end:
        return None
    body = [code[address] for address in range(start, end + 1, INSTRUCTION_BYTES)]
    if any(own.is_branch for own in body[:-1]):
        return None
    return Loop(
        name=f"{code[end].function} at {start:x}",
        body=[own.text for own in body],
        multiply_adds=_products(body),
        iterations=counts[end],
        spills=any("[sp" in own.text for own in body),
    )
