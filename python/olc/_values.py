"""ONNX Runtime's wrapper of a tensor, which here is a NumPy array."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgument
from ._tensors import TYPES, ElementType, type_of


def require_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise InvalidArgument(f'olc runs on the CPU, and has no memory on "{device_type}"')


def element_of(element_type: Any) -> ElementType:
    """The ONNX type for one of its codes, or for anything that NumPy takes as a type."""
    is_code = isinstance(element_type, int)
    element = TYPES.get(element_type) if is_code else type_of(np.dtype(element_type))
    if element is None:
        raise InvalidArgument(f"olc has no element type {element_type}")
    return element


class OrtValue:
    """An array, or another value that a model gives: a list, or `None` for an empty optional."""

    def __init__(self, contents: Any) -> None:
        self._contents = contents

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """It shares the array's memory, if that is contiguous."""
        require_cpu(device_type)
        array = np.asarray(numpy_obj, order="C")
        element_of(array.dtype)
        return cls(array)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """The same bytes as elements of another type of their size, such as `bfloat16`."""
        element = element_of(onnx_element_type)
        if element.packed_bits or element.dtype.itemsize != data.itemsize:
            raise InvalidArgument(f"an array of {data.dtype} cannot be taken as {element.name}")
        return cls(np.asarray(data, order="C").view(element.dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A new tensor of zeros."""
        require_cpu(device_type)
        return cls(np.zeros(shape, element_of(element_type).dtype))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """It shares the memory of a tensor of another library, if that is contiguous."""
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """Its array, which is not a copy."""
        if not isinstance(self._contents, np.ndarray):
            raise InvalidArgument("the OrtValue is not a tensor")
        return self._contents

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Any) -> None:
        """Copies an array or an `OrtValue` of the same type and size into it."""
        own, new = self.numpy(), np.asarray(data)
        if (new.dtype, new.size) != (own.dtype, own.size):
            raise InvalidArgument(
                f"{own.dtype}{list(own.shape)} cannot be updated with {new.dtype}{list(new.shape)}"
            )
        own[...] = new.reshape(own.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        """Such as `tensor(float)`."""
        if self.is_tensor_sequence():
            return f"seq({OrtValue(self._contents[0]).data_type()})" if self._contents else "seq()"
        return f"tensor({element_of(self.numpy().dtype).name})"

    def element_type(self) -> int:
        """Its `TensorProto.DataType`."""
        return element_of(self.numpy().dtype).code

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._contents is not None

    def is_tensor(self) -> bool:
        return isinstance(self._contents, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        items = self._contents
        return isinstance(items, list) and all(isinstance(item, np.ndarray) for item in items)

    def is_sparse_tensor(self) -> bool:
        return False
