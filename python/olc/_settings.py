"""The settings that programs written for ONNX Runtime pass.

olc has one optimisation level, one way to execute and no log, so it accepts those and ignores them.
"""

import enum
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ._options import Execution, size

CPU_PROVIDER = "CPUExecutionProvider"
ALLOW_SPINNING = "session.intra_op.allow_spinning"
EXTERNAL_DATA_FOLDER = "session.model_external_initializers_file_folder_path"

# What `onnxruntime.set_seed` was last given.
default_seed = 0


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(frozen=True)
class Call:
    """A call of a method of `SessionOptions`, which ONNX Runtime is given if it has to step in."""

    method: str
    arguments: tuple[Any, ...]
    changes_results: bool = False


@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """How a session runs."""

    intra_op_num_threads: int = 0
    """Threads for one run, counting the caller. 0 means `OMP_NUM_THREADS` if that is set, and
    else all that the process may use."""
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
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    use_per_session_threads: bool = True
    profile_file_prefix: str = "onnxruntime_profile_"

    enable_profiling: bool = False
    """olc writes no profile, and warns of that. `olc bench` gives one."""
    optimized_model_filepath: str = ""
    """ONNX Runtime writes this file, if it is installed. olc still runs the model."""

    _calls: list[Call] = field(default_factory=list, init=False, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        """Pins an open dimension, if the model has one of this name."""
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        """Two keys have an effect.

        With `session.intra_op.allow_spinning` at "0", idle threads sleep at once.
        `session.model_external_initializers_file_folder_path` names the folder in which a model
        that is given as bytes has its external data.
        """
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"SessionOptions has no configuration with the key {key!r}")
        return self._entries[key]

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        """It has no effect: the dimension stays open."""
        self._calls.append(Call("add_free_dimension_override_by_denotation", (denotation, size)))

    def register_custom_ops_library(self, path: str, /) -> None:
        """olc loads none, and refuses a model that uses one of its operators."""
        self._calls.append(Call("register_custom_ops_library", (path,)))

    def add_initializer(self, name: str, value: Any, /) -> None:
        """olc refuses a session with these options."""
        self._calls.append(Call("add_initializer", (name, value), changes_results=True))

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any], /) -> None:
        """olc refuses a session with these options."""
        self._calls.append(Call("add_external_initializers", (names, values), changes_results=True))


def execution(settings: SessionOptions) -> Execution:
    """How `settings` have a model run in this process."""
    # OpenMP's variable lists a number for each level of nesting.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    threads = max(settings.intra_op_num_threads, 0) or (
        int(outermost) if outermost.isdecimal() else 0
    )
    return Execution(
        threads=size(threads, "intra_op_num_threads"),
        spin=settings._entries.get(ALLOW_SPINNING) != "0",
        seed=(settings.seed or default_seed) % (1 << 64),
    )


@dataclass(slots=True, kw_only=True)
class RunOptions:
    """How one run goes."""

    terminate: bool = False
    """Makes each run that has not yet started fail."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        """It has no effect."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        if key not in self._entries:
            raise RuntimeError(f"RunOptions has no configuration with the key {key!r}")
        return self._entries[key]


def get_available_providers() -> list[str]:
    """olc stands in for ONNX Runtime's provider for CPUs, and has no other."""
    return [CPU_PROVIDER]


def get_all_providers() -> list[str]:
    return [CPU_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int, /) -> None:
    """It has no effect."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """It has no effect."""


def disable_telemetry_events() -> None:
    """It has no effect: olc sends nothing anywhere."""
