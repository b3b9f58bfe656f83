"""A bad call of a compiled model gives an error that names the cause, and spoils no later call."""

import ctypes as c
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from harness.abi import GROW, Tensor
from harness.compiler import Compiler
from harness.library import Library, RunError
from harness.memory import GuardedMemory
from harness.tensors import Tensors
from harness.tolerance import EXACT, mismatch

from ..syntax import parse
from ..values import f32, i64, ones


@dataclass(frozen=True)
class BadCall:
    model: str
    good: Tensors
    change: Tensors = field(default_factory=dict)  # the inputs that differ in the bad call
    fact: str | None = None  # With none, the call may succeed, and must only not crash.
    missing_bytes: int = 0  # at the end of each input

    def __call__(self, olc: Path, folder: Path) -> str | None:
        onnx.save(parse(self.model), folder / "model.onnx")
        Compiler(olc).compile(folder / "model.onnx", folder / "model.so")
        library = Library(folder / "model.so")
        memory = GuardedMemory()
        before = library.call(memory.inputs(self.good), memory).outputs()
        try:
            library.call(self._bad_inputs(memory), memory)
            if self.fact:
                return "the bad call succeeded"
        except RunError as error:
            if self.fact and error.status == GROW:
                return "the bad call keeps asking for memory"
            if self.fact and not re.search(self.fact, str(error)):
                return f"the message does not name {self.fact}: {error}"
        after = library.call(memory.inputs(self.good), memory).outputs()
        problem = mismatch(after, before, EXACT)
        return problem and f"a good call changes after the bad one: {problem}"

    def _bad_inputs(self, memory: GuardedMemory) -> dict[str, Tensor]:
        inputs = memory.inputs(self.good | self.change)
        for tensor in inputs.values():
            size = tensor.buffer.capacity - self.missing_bytes
            tensor.buffer = memory.constant(c.string_at(tensor.buffer.data, size))
        return inputs


def bad_shapes() -> dict[str, BadCall]:
    add = BadCall(
        "(float[N,3] left, float[N,3] right) => (float[N,3] y) { y = Add(left, right) }",
        good={"left": ones(4, 3), "right": ones(4, 3)},
        fact="right",
    )
    return {
        "wrong_dtype": replace(add, change={"right": np.ones((4, 3), np.int32)}),
        "wrong_rank": replace(add, change={"right": ones(4, 3, 1)}),
        "wrong_fixed_dimension": replace(add, change={"right": ones(4, 5)}),
        "named_dimension_disagrees": replace(
            add, change={"right": ones(2, 3)}, fact="left|right|Add"
        ),
        "input_capacity_too_small": replace(add, missing_bytes=4, fact="left|right"),
        "open_dimensions_do_not_fit": BadCall(
            """(float[?,?] left, float[?,?] right) => (float[?,?] y) {
                [mix] y = MatMul(left, right) }""",
            good={"left": ones(2, 3), "right": ones(3, 2)},
            change={"right": ones(2, 2)},
            fact="mix|left|right",
        ),
    }


def bad_indices() -> dict[str, BadCall]:
    table = {"table": ones(5, 3), "places": i64([[4]])}
    gather = """(float[5,3] table, int64[1,1] places) => (float[1,1,3] y) {
        [lookup] y = Gather(table, places) }"""
    scatter = """(float[5,3] table, int64[1,1] places, float[1,3] row) => (float[5,3] y) {
        [store] y = ScatterND(table, places, row) }"""
    row = {"row": f32([[1, 2, 3]])}
    calls = {}
    for name, index in {"past_the_end": 5, "before_the_start": -6, "beyond_32_bits": 2**32}.items():
        bad = {"places": i64([[index]])}
        calls[f"gather_{name}"] = BadCall(gather, table, bad, "lookup|places")
        calls[f"scatter_{name}"] = BadCall(scatter, table | row, bad, "store|places")
    return calls


def bad_divisors() -> dict[str, BadCall]:
    """x86's division traps on each of these."""
    calls = {}
    for kind in "int32", "int64":
        divide = f"""({kind}[N] a, {kind}[N] b) => ({kind}[N] q, {kind}[N] r) {{
            q = Div(a, b) r = Mod(a, b) }}"""
        good = {"a": np.full(17, np.iinfo(kind).min, kind), "b": np.full(17, 3, kind)}
        for name, divisor in {"by_zero": 0, "lowest_by_minus_one": -1}.items():
            bad = {"b": np.full(17, divisor, kind)}
            calls[f"divide_{kind}_{name}"] = BadCall(divide, good, bad)
    return calls


CHECKS = bad_shapes() | bad_indices() | bad_divisors()
