"""Runs a model that olc has refused in the real ONNX Runtime."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any

from .. import _errors
from .._options import Source
from .._ports import NodeArg
from .._settings import CPU_PROVIDER, EXTERNAL_DATA_FOLDER, SessionOptions, execution
from .._values import OrtValue
from .declared import ModelMetadata
from .form import Targets, fill

# olc's exceptions, by the names of ONNX Runtime's. Programs that catch those now catch these.
EXCEPTIONS: dict[str, type[Exception]] = {
    "InvalidArgument": _errors.InvalidArgument,
    "InvalidGraph": _errors.InvalidGraph,
    "InvalidProtobuf": _errors.InvalidProtobuf,
    "NoSuchFile": _errors.NoSuchFile,
    "NotImplemented": _errors.Unsupported,
    "RuntimeException": _errors.RuntimeException,
}


@contextlib.contextmanager
def _own_exceptions() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise EXCEPTIONS.get(type(error).__name__, _errors.Fail)(str(error)) from error


def _translate(real: ModuleType, settings: SessionOptions, source: Source) -> Any:
    def value(argument: Any) -> Any:
        if isinstance(argument, OrtValue):
            return real.OrtValue.ortvalue_from_numpy(argument.numpy())
        return [*map(value, argument)] if isinstance(argument, list | tuple) else argument

    options = real.SessionOptions()
    for name in (field.name for field in dataclasses.fields(settings)):
        if hasattr(options, name):
            setattr(options, name, type(getattr(options, name))(getattr(settings, name)))
    options.intra_op_num_threads = execution(settings).threads
    for name, size in settings._dims.items():
        options.add_free_dimension_override_by_name(name, size)
    folder = {EXTERNAL_DATA_FOLDER: source.folder} if source.folder else {}
    for key, entry in (settings._entries | folder).items():
        options.add_session_config_entry(key, entry)
    # ONNX Runtime borrows the values of initializers.
    arguments = [value(call.arguments) for call in settings._calls]
    for call, own in zip(settings._calls, arguments, strict=True):
        getattr(options, call.method)(*own)
    return options, arguments


def _described(ports: Sequence[Any]) -> list[NodeArg]:
    return [NodeArg(port.name, port.type, port.shape) for port in ports]


class FallbackEngine:
    def __init__(self, real: ModuleType, source: Source, settings: SessionOptions) -> None:
        with _own_exceptions():
            options, self._borrowed = _translate(real, settings, source)
            self._session = real.InferenceSession(source.model, options, providers=[CPU_PROVIDER])

    @property
    def metadata(self) -> ModelMetadata:
        theirs = self._session.get_modelmeta()
        names = (field.name for field in dataclasses.fields(ModelMetadata))
        return ModelMetadata(**{name: getattr(theirs, name) for name in names})

    def inputs(self) -> list[NodeArg]:
        return _described(self._session.get_inputs())

    def outputs(self) -> list[NodeArg]:
        return _described(self._session.get_outputs())

    def overridable(self) -> list[NodeArg]:
        return _described(self._session.get_overridable_initializers())

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], targets: Targets
    ) -> list[Any]:
        plain = {
            name: value._contents if isinstance(value, OrtValue) else value
            for name, value in feed.items()
        }
        with _own_exceptions():
            outputs = self._session.run(names, plain)
        if not targets:
            return list(outputs)
        return [
            fill(targets[name], output, name) if name in targets else output
            for name, output in zip(names or [], outputs, strict=True)
        ]
