"""Runs a model in this process."""

import json
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from . import _native
from ._errors import InvalidArgument
from ._options import Execution, ModelOptions, Path, request, size, source
from ._ports import NodeArg, Port
from ._settings import CPU_PROVIDER, RunOptions, SessionOptions

Provider = str | tuple[str, Mapping[Any, Any]]


@dataclass(frozen=True)
class ModelMetadata:
    """What an ONNX file says of itself. A compiled library has none of it."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


class InferenceSession:
    """A model compiled into memory, or a shared library that olc wrote.

    It has the interface of ONNX Runtime's class of this name. Any number of threads can run it at
    once, and none holds the GIL while the model computes.
    """

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        weights: Path | None = None,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
        **options: Unpack[ModelOptions],
    ) -> None:
        """Compiles or loads a model.

        Args:
            path_or_bytes: An ONNX file's path or contents, or the path of a shared library.
                Loading a library runs its code, so load only those that you trust.
            sess_options: Threads and pinned dimensions.
            providers: Any but the one for CPUs draws a warning.
            provider_options: Ignored, as are `disabled_optimizers` and `enable_fallback`.
            weights: A library's weights file, if that is not beside it under its first name.
            options: See `ModelOptions`. A library takes none.
        """
        self._options = SessionOptions() if sess_options is None else sess_options
        if not isinstance(self._options, SessionOptions):
            raise TypeError(f"sess_options must be an olc.SessionOptions, not {type(sess_options)}")
        for provider in [providers] if isinstance(providers, str) else providers or []:
            name = provider if isinstance(provider, str) else provider[0]
            if name != CPU_PROVIDER:
                warnings.warn(f"olc has no {name}, and runs the model on the CPU", stacklevel=2)

        self._program, declared = _open(source(path_or_bytes), self._options, weights, options)
        description = json.loads(self._program.description)
        self._inputs, self._outputs = (
            [Port(entry, declared[side].get(entry["name"])) for entry in description[side]]
            for side in ["inputs", "outputs"]
        )
        self._positions = {port.name: position for position, port in enumerate(self._outputs)}
        self._input_names = {port.name for port in self._inputs}
        self._constants = declared["inputs"].keys() - self._input_names
        self._metadata = ModelMetadata(**declared["metadata"])

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Runs the model, and returns the outputs named, or all of them for `None`.

        An input is an array of just its type, which is not copied if it is contiguous, or else
        nested lists. Each output is a new array, or for a ZipMap a list of dictionaries.
        """
        wanted = self._find(output_names) if output_names else range(len(self._outputs))
        if input_feed.keys() != self._input_names:
            raise InvalidArgument(self._mismatch(list(input_feed)))
        inputs = [port.to_raw(input_feed[port.name]) for port in self._inputs]
        try:
            outputs = self._program.run(inputs, wanted)
        except InvalidArgument as error:
            # The model's messages are static, and cannot say what was given.
            for port, (_, shape, _) in zip(self._inputs, inputs, strict=True):
                if str(error).startswith(f'input "{port.name}" '):
                    raise InvalidArgument(f"{error}\n  given: {list(shape)}") from None
            raise
        return [self._outputs[n].from_raw(*raw) for n, raw in zip(wanted, outputs, strict=True)]

    def get_inputs(self) -> list[NodeArg]:
        """What a run takes. An input that has an initializer is a constant, and is not listed."""
        return self._describe(self._inputs)

    def get_outputs(self) -> list[NodeArg]:
        """What a run gives, in order."""
        return self._describe(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """None: each is compiled in. `constants` gives one another value."""
        return []

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def _describe(self, ports: list[Port]) -> list[NodeArg]:
        names = {name for port in self._inputs for name in port.own_names()}
        return [port.describe(names) for port in ports]

    def _find(self, names: Sequence[str]) -> list[int]:
        if isinstance(names, str):
            raise TypeError(f"output_names must be a list of names, such as [{names!r}], or None")
        try:
            return [self._positions[name] for name in names]
        except KeyError as name:
            message = f"Invalid output name: {name}\n  help: the model has {list(self._positions)}"
            raise InvalidArgument(message) from None

    def _mismatch(self, given: list[str]) -> str:
        """What is wrong with a feed of these names, in ONNX Runtime's words."""
        names = [port.name for port in self._inputs]
        if missing := [name for name in names if name not in given]:
            return f"Required inputs ({missing}) are missing from input feed ({given})."
        extra = next(name for name in given if name not in names)
        hint = f"the model takes {names}"
        if extra in self._constants:
            hint = "it is compiled in; give it another value with InferenceSession(constants=...)"
        return f"Invalid input name: {extra!r}\n  help: {hint}"


def _is_library(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def _open(
    model: str | bytes, settings: SessionOptions, weights: Path | None, options: ModelOptions
) -> tuple[_native.Program, dict[str, Any]]:
    """The model in memory, and what its ONNX file declares."""
    execution = Execution(
        threads=size(settings.intra_op_num_threads, "intra_op_num_threads"),
        spin=settings._entries.get("session.intra_op.allow_spinning") != "0",
        seed=settings.seed % (1 << 64),
    )
    if isinstance(model, str) and _is_library(model):
        if options:
            raise InvalidArgument(f"{model} is already compiled, and takes no {', '.join(options)}")
        nothing: dict[str, Any] = {"inputs": {}, "outputs": {}, "metadata": {}}
        return _native.Program.load(model, weights, execution), nothing
    if weights is not None:
        raise InvalidArgument("weights is for a shared library that was compiled with such a file")

    declared = json.loads(_native.declared(model))
    names = {dimension for shape in declared["inputs"].values() for dimension in shape}
    overrides = {name: value for name, value in settings._dims.items() if name in names}
    wanted = request({**options, "dims": {**overrides, **options.get("dims", {})}})
    wanted.threads = execution.threads
    return _native.Program.compile(model, wanted, execution), declared
