"""The settings that programs written for ONNX Runtime pass.

olc has one optimisation level, one way to execute and no log, so it accepts those and ignores them.
"""

import enum
from dataclasses import dataclass, field

CPU_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a session runs. A setting that olc could not honour, such as profiling, is not here."""

    intra_op_num_threads: int = 0
    """Threads for one run, counting the caller. 0 means all that the process may use."""
    seed: int = 0
    """Decides what random operators give in the first run. Each later run takes the next seed."""

    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""

    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Pins an open dimension, if the model has one of this name."""
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Only `session.intra_op.allow_spinning` has an effect: with "0", idle threads sleep."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions has no configuration with the key {key!r}")
        return self._entries[key]


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """Accepted by `InferenceSession.run`, with no effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


def get_available_providers() -> list[str]:
    """olc stands in for ONNX Runtime's provider for CPUs, and has no other."""
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """It has no effect."""
