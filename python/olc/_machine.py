"""What the processor can do, and the kernels that olc has for it."""

import json
from dataclasses import dataclass

from . import _native
from ._options import size


@dataclass(frozen=True)
class MemoryLevel:
    """A cache, or RAM."""

    name: str
    """`L1`, `L2`, `L3` or `RAM`."""
    bytes: int | None
    """What it holds for all the threads together, and `None` for RAM."""
    gigabytes_per_second: float
    latency_ns: float
    """The time of one load whose address cannot be foreseen."""


@dataclass(frozen=True)
class Processor:
    """The measured limits of a processor. A multiply-add counts as two operations."""

    cpu: str
    """The instruction set that was used, as in `avx2`."""
    threads: int
    """How many threads the throughputs and bandwidths add up."""
    gflops: float
    int8_gops: float
    memory: list[MemoryLevel]
    """Each cache from the smallest, then RAM."""


@dataclass(frozen=True)
class Kernel:
    """One kind of kernel that an operator lowers to."""

    domain: str
    operator: str
    target: str
    """A name for the option `cpu`."""
    dtype: str
    implementation: str
    """What it does, such as `contraction`. The names may change with any version."""
    state: str
    """`serial`, `parallel_fixed_policy`, `tunable` or `calibratable`."""


def measure_processor(cpu: str = "native", threads: int = 1) -> Processor:
    """Times small kernels for a second or two, as `olc cpu` does. 0 threads means all."""
    fields = json.loads(_native.processor(cpu, size(threads, "threads")))
    return Processor(**fields | {"memory": [MemoryLevel(**level) for level in fields["memory"]]})


def kernels() -> list[Kernel]:
    """Every kernel of every operator, for each target and type, as `olc kernels` lists them."""
    return [Kernel(**row) for row in json.loads(_native.kernels())]
