"""One compilation of a model, and the calling of it."""

import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any, Self

from numpy.typing import NDArray

from .. import _native
from .._errors import InvalidArgument
from .._ports import NodeArg
from .._tensors import STRING
from .arguments import Argument, Raw, arguments
from .declared import Declared

Targets = Mapping[str, NDArray[Any]]
"""Arrays for outputs to be written to."""


def fill(target: NDArray[Any], value: Any, name: str) -> NDArray[Any]:
    """Copies the output `name` to the array that is bound to it."""
    require_fit(target, getattr(value, "shape", None), getattr(value, "dtype", None), name)
    target[...] = value
    return target


def require_fit(target: NDArray[Any], shape: Any, dtype: Any, name: str) -> None:
    if (shape, dtype) != (target.shape, target.dtype):
        found = "not a tensor" if shape is None else f"{dtype}{list(shape)}"
        bound = f"{target.dtype}{list(target.shape)}"
        raise InvalidArgument(f'output "{name}" is {found}, and is bound to {bound}')


def _can_take(output: Argument, target: NDArray[Any]) -> bool:
    """Whether the model can write `output` straight to an array."""
    if type(output) is not Argument:
        return False
    port = output.ports[0]
    is_plain = port.element is not STRING and not port.element.packed_bits and port.labels is None
    return is_plain and target.dtype == port.element.dtype and target.flags.carray


def _result(output: Argument, raws: Sequence[Raw], target: NDArray[Any] | None) -> Any:
    """What a run gives for an output. One that the model wrote to its target comes with no data."""
    if target is None:
        return output.from_raw(raws)
    if raws and raws[0][1] is None:
        require_fit(target, raws[0][0], target.dtype, output.name)
        return target
    return fill(target, output.from_raw(raws), output.name)


class Form:
    def __init__(self, program: _native.Program, *, keeps_state: bool = False) -> None:
        self.program = program
        self.description: dict[str, Any] = json.loads(program.description)
        self.declared = Declared.of(self.description)
        inputs = arguments(self.description["inputs"], self.declared.inputs, are_outputs=False)
        outputs = arguments(self.description["outputs"], self.declared.outputs, are_outputs=True)
        self._dimensions = {
            name for each in inputs for port in each.ports for name in port.own_names()
        }
        pairs = self.description["state"] if keeps_state else []
        table = [self.description.get("pages", {}).get("table")] if keeps_state else []
        self.kept = {pair["input"] for pair in pairs}.union(table)
        """The inputs that the program fills in itself."""
        presents = {pair["output"] for pair in pairs}
        by_name = {each.name: each for each in inputs}
        self._state = [by_name[pair["input"]] for pair in pairs]
        self.inputs = [each for each in inputs if each.name not in self.kept]
        self.outputs = [each for each in outputs if each.name not in presents]
        self.input_names = {each.name for each in self.inputs}

        # For each output, the positions of its ports.
        ends = itertools.accumulate((len(each.ports) for each in self.outputs), initial=0)
        self._spans = [range(*pair) for pair in itertools.pairwise(ends)]
        self._numbers = {each.name: number for number, each in enumerate(self.outputs)}

    def keeping_state(self, dims: Mapping[str, int]) -> Self:
        return type(self)(self.program.keeping_state(list(dims.items())), keeps_state=True)

    def state(self) -> dict[str, Any]:
        pairs = zip(self._state, self.program.state(), strict=True)
        return {each.name: each.from_raw([raw]) for each, raw in pairs}

    def describe(self, side: Sequence[Argument]) -> list[NodeArg]:
        return [each.describe(self._dimensions) for each in side]

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], targets: Targets
    ) -> list[Any]:
        """`feed` has every input. An output that has a target is written there, and is that array."""
        numbers = self.find(names) if names else range(len(self.outputs))
        inputs = [raw for each in self.inputs for raw in each.to_raw(feed[each.name])]
        distinct = dict.fromkeys(numbers)
        wanted = [position for number in distinct for position in self._spans[number]]
        try:
            raws = self.program.run(inputs, wanted, self._direct(targets))
        except InvalidArgument as error:
            # The model's messages are static, and cannot say what was given.
            ports = (port for each in self.inputs for port in each.ports)
            for port, (_, shape, _) in zip(ports, inputs, strict=True):
                if str(error).startswith(f'input "{port.name}" '):
                    raise InvalidArgument(f"{error}\n  given: {list(shape)}") from None
            raise
        results = {}
        start = 0
        for number in distinct:
            each = self.outputs[number]
            end = start + len(each.ports)
            results[number] = _result(each, raws[start:end], targets.get(each.name))
            start = end
        return [results[number] for number in numbers]

    def _direct(self, targets: Targets) -> list[tuple[int, NDArray[Any]]]:
        """The targets that the model writes itself, each with the position of its port."""
        return [
            (self.position(name), target)
            for name, target in targets.items()
            if _can_take(self.outputs[self._numbers[name]], target)
        ]

    def position(self, name: str) -> int:
        """That of the first port of an output."""
        return self._spans[self._numbers[name]].start

    def find(self, names: Sequence[str]) -> list[int]:
        """The positions of some outputs among all."""
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names, such as [{names!r}], or None")
        try:
            return [self._numbers[name] for name in names]
        except KeyError as name:
            message = f"Invalid output name: {name}\n  help: the model has {list(self._numbers)}"
            raise InvalidArgument(message) from None
