"""Inputs and outputs that are named once, and are then read and written where they lie."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._ports import NodeArg
from ._tensors import STRING
from ._values import OrtValue, element_of, require_cpu


class Session(Protocol):
    def get_outputs(self) -> list[NodeArg]: ...


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    """The caller's memory, which must outlive the binding."""
    element = element_of(element_type)
    if element is STRING or element.packed_bits:
        raise InvalidArgument(f"a tensor({element.name}) cannot be bound by its address")
    sizes = [int(size) for size in shape]
    if any(size < 0 for size in sizes):
        raise InvalidArgument(f"a tensor cannot have the shape {sizes}")
    length = math.prod(sizes) * element.dtype.itemsize
    if length == 0:
        return np.empty(sizes, element.dtype)
    if not address:
        raise InvalidArgument(f"a tensor of shape {sizes} cannot lie at the address 0")
    memory = (ctypes.c_char * length).from_address(address)
    return np.frombuffer(memoryview(memory), element.dtype).reshape(sizes)


class IOBinding:
    """What `InferenceSession.run_with_iobinding` reads and writes.

    An output that is bound to memory must have just that type and shape. It may share the memory
    of any input, which costs a copy unless the two are a state pair.
    """

    def __init__(self, session: Session) -> None:
        self._known = {port.name for port in session.get_outputs()}
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, NDArray[Any] | None] = {}
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue._contents

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run makes a new array for it."""
        require_cpu(device_type)
        if buffer_ptr is None:
            self._bind_output(name, None)
        elif element_type is None or shape is None:
            raise InvalidArgument("`element_type` and `shape` must come with `buffer_ptr`")
        else:
            self._bind_output(name, _array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_output(name, ortvalue.numpy())

    def _bind_output(self, name: str, target: NDArray[Any] | None) -> None:
        if name not in self._known:
            known = sorted(self._known)
            raise InvalidArgument(f"Invalid output name: {name!r}\n  help: the model has {known}")
        if target is not None and not target.flags.writeable:
            raise InvalidArgument(f'output "{name}" cannot be bound to an array that is read-only')
        self._outputs[name] = self._results[name] = target

    def get_outputs(self) -> list[OrtValue]:
        """Those of the last run, in the order in which they were bound. They are not copies."""
        return [OrtValue(self._results[name]) for name in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(self._results[name]) for name in self._outputs]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """It has no effect."""

    def synchronize_outputs(self) -> None:
        """It has no effect."""
