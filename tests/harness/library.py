"""Calls a shared library from `olc compile`, through the C interface."""

import ctypes as c
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .abi import GROW, OK, Buffer, Context, Tensor
from .compiler import MODEL_NAME
from .memory import Memory, make_writable, map_file, to_array
from .tensors import Tensors

# A model that asks for memory more often than this asks for too little at a time.
MOST_CALLS = 64


class RunError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"status {status}: {message}")
        self.status = status


@dataclass(frozen=True)
class Call:
    """A call that has succeeded, with its buffers."""

    repeat: Callable[[], int]  # gives the status
    tensors: dict[str, Tensor]

    def outputs(self) -> Tensors:
        return {name: to_array(tensor) for name, tensor in self.tensors.items()}


class Library:
    def __init__(self, path: Path, threads: int = 1, weights: Path | None = None) -> None:
        """Loads it for as long as the process lasts."""
        library = c.CDLL(str(path))
        describe = library[f"{MODEL_NAME}_describe"]
        describe.restype = c.c_char_p
        description = json.loads(describe())
        self.input_names: list[str] = [port["name"] for port in description["inputs"]]
        self.output_names: list[str] = [port["name"] for port in description["outputs"]]
        # For each input that is state, the output that follows from it.
        self.state: dict[str, str] = {p["input"]: p["output"] for p in description["state"]}

        self._run = library[f"{MODEL_NAME}_run"]
        self._message = library[f"{MODEL_NAME}_message"]
        self._message.restype = c.c_char_p
        self._context = Context(c.sizeof(Context))
        if threads > 1:
            library.olc_pool_create.restype = c.c_void_p
            self._context.executor = library.olc_pool_create(c.c_size_t(threads))
        if weights:
            mapped = map_file(weights)
            self._context.weights = mapped.data
            self._context.weights_size = mapped.capacity
        self._context_argument = c.byref(self._context) if threads > 1 or weights else None

    def call(self, given: dict[str, Tensor], memory: Memory, in_place: bool = False) -> Call:
        """Grows buffers as the model asks. With `in_place`, state is updated in its input."""
        inputs = (Tensor * len(self.input_names))(*(given[name] for name in self.input_names))
        outputs = (Tensor * len(self.output_names))()
        if in_place:
            for past, present in self.state.items():
                make_writable(given[past].buffer)
                outputs[self.output_names.index(present)].buffer = given[past].buffer
        workspace = Buffer()
        run = partial(self._run, inputs, outputs, c.byref(workspace), self._context_argument)
        for _ in range(MOST_CALLS):
            status = run()
            if status != GROW:
                break
            for buffer in [workspace, *(output.buffer for output in outputs)]:
                if buffer.needed > buffer.capacity:
                    buffer.data = memory.allocate(buffer.needed).data
                    buffer.capacity = buffer.needed
        if status != OK:
            raise RunError(status, self._message(status).decode())
        return Call(run, dict(zip(self.output_names, outputs, strict=True)))
