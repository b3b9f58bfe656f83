"""Runs a model in this process."""

import errno
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any, Unpack

from . import _background, _install, _native
from ._binding import IOBinding
from ._engine import pickling
from ._engine.compiled import PLAIN, CompiledEngine
from ._engine.declared import ModelMetadata
from ._engine.fallback import FallbackEngine
from ._engine.form import Form, Targets
from ._engine.recipe import Recipe
from ._errors import Error, Fail, InvalidArgument, InvalidGraph, NoSuchFile, Unsupported
from ._options import ModelOptions, Path, Source, size, source
from ._ports import NodeArg
from ._settings import CPU_PROVIDER, EXTERNAL_DATA_FOLDER, RunOptions, SessionOptions, execution
from ._values import OrtValue

Provider = str | tuple[str, Mapping[Any, Any]]
PICKLE_VERSION = 1


class InferenceSession:
    """A model compiled into memory, or a shared library that olc wrote.

    It has the interface of ONNX Runtime's class of this name. Any number of threads can run it at
    once, and none holds the GIL while the model computes. Its pickle holds the compiled code.
    """

    # Pickles name it by this, which must last.
    __module__ = "olc"

    def __init__(
        self,
        path_or_bytes: Path | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        *,
        weights: Path | None = None,
        external_data: Path | None = None,
        disabled_optimizers: Sequence[str] | None = None,
        enable_fallback: bool = True,
        read_config_from_model: bool = False,
        **options: Unpack[ModelOptions],
    ) -> None:
        """Compiles a model, or takes it from the compile cache, or loads a library.

        Args:
            path_or_bytes: An ONNX file's path or contents, or the path of a shared library.
                Loading a library runs its code, so load only those that you trust.
            sess_options: Threads and pinned dimensions.
            providers: Any but the one for CPUs draws a warning.
            provider_options: Ignored, as are `disabled_optimizers`, `enable_fallback` and
                `read_config_from_model`.
            weights: A library's weights file, if that is not beside it under its first name.
            external_data: The folder in which a model that is given as bytes has its other files.
            options: See `ModelOptions`. A library takes none.
        """
        settings = SessionOptions() if sess_options is None else sess_options
        if not isinstance(settings, SessionOptions):
            raise TypeError(f"sess_options must be an olc.SessionOptions, not {type(sess_options)}")
        _warn_of_providers(providers)
        model = source(path_or_bytes, external_data or settings._entries.get(EXTERNAL_DATA_FOLDER))
        self._remember(model, settings)
        # ONNX Runtime could not honour olc's own options.
        self._may_fall_back = not options and weights is None
        self._engine: CompiledEngine | FallbackEngine
        try:
            self._engine = _open(model, settings, weights, options)
        except (Unsupported, InvalidGraph, Fail) as refusal:
            self._fall_back(refusal)
        else:
            _write_files(model, settings)

    def _remember(self, model: Source | None, settings: SessionOptions) -> None:
        self._source = model
        # Libraries read these of ONNX Runtime's sessions.
        self._model_path = model.model if model and isinstance(model.model, str) else None
        self._model_bytes = model.model if model and isinstance(model.model, bytes) else None
        self._sess_options = settings
        self._providers = self.get_providers()
        self._provider_options = self.get_provider_options()

    def _fall_back(self, refusal: Error) -> None:
        """Hands the model to ONNX Runtime if `install` has allowed that, and else raises."""
        if not (self._may_fall_back and self._source and _install.allows_fallback()):
            raise refusal
        try:
            real = _install.real_onnxruntime()
        except ImportError:
            refusal.add_note("There is no fallback, as ONNX Runtime is not installed.")
            raise refusal from None
        self._engine = FallbackEngine(real, self._source, self._sess_options)
        self._may_fall_back = False
        warnings.warn(f"ONNX Runtime runs this model, as olc cannot: {refusal}", stacklevel=3)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Runs the model, and returns the outputs named, or all of them for `None`.

        An input is an array of just its type, which is not copied if it is contiguous, or else
        nested lists. Each output is a new array. A sequence is a list of arrays, a ZipMap a list
        of dictionaries, and an empty optional `None`.
        """
        return self._run(output_names, input_feed, {}, run_options)

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        targets: Targets,
        options: RunOptions | None,
    ) -> list[Any]:
        if options is not None and options.terminate:
            raise Fail("Exiting due to terminate flag being set to true.")
        try:
            return self._engine.run(names, feed, targets)
        except (Unsupported, InvalidGraph) as refusal:
            # A new form of feed is compiled only now.
            self._fall_back(refusal)
        return self._engine.run(names, feed, targets)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        feed = {name: value._contents for name, value in input_dict_ort_values.items()}
        return [OrtValue(output) for output in self.run(output_names, feed, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Returns at once. Another thread runs the model, and calls `callback`.

        That is given the outputs, `user_data` and "", or else no outputs and an error's message.
        Runs take place in the order of these calls. The arrays must not change until then.
        """
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, message = self.run(output_names, feed, run_options), ""
            except Exception as error:  # noqa: BLE001 - the callback is told of any
                outputs, message = [], str(error) or repr(error)
            callback(outputs, user_data, message)

        _background.start(work)

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Runs the model on the inputs that are bound, and writes the outputs that are."""
        bound = iobinding._outputs
        if not bound:
            raise InvalidArgument("At least one output should be requested.")
        targets = {name: target for name, target in bound.items() if target is not None}
        outputs = self._run(list(bound), iobinding._inputs, targets, run_options)
        iobinding._results = dict(zip(bound, outputs, strict=True))

    def keep_state(self, dims: Mapping[str, int] | None = None) -> None:
        """Makes the session carry the model's state, such as a key-value cache, from run to run.

        From then on, a run takes only the other inputs, gives only the other outputs, and waits
        for any other. The state starts empty, or as zeros. `dims` gives sizes to its open
        dimensions. The batch may be left to the first run, and a cache's capacity to the session.
        """
        sizes = {name: size(value, f'dimension "{name}"') for name, value in (dims or {}).items()}
        self._compiled("keep its state").keep_state(sizes)
        self._may_fall_back = False

    def reset_state(self) -> None:
        """Puts the state back to how `keep_state` left it, as before another conversation."""
        self._compiled("keep its state").plain("keep its state").program.reset_state()

    def state(self) -> dict[str, Any]:
        """A copy of the state that the session keeps, by the names of its inputs."""
        return self._compiled("keep its state").plain("keep its state").state()

    def _compiled(self, purpose: str) -> CompiledEngine:
        if not isinstance(self._engine, CompiledEngine):
            raise Unsupported(f"the session has fallen back to ONNX Runtime, and cannot {purpose}")
        return self._engine

    def get_inputs(self) -> list[NodeArg]:
        """What a run takes. An input that has an initializer is not listed."""
        return self._engine.inputs()

    def get_outputs(self) -> list[NodeArg]:
        """What a run gives, in order."""
        return self._engine.outputs()

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that a run may give or not. Giving one compiles the model again, once."""
        return self._engine.overridable()

    def get_modelmeta(self) -> ModelMetadata:
        return self._engine.metadata

    def get_providers(self) -> list[str]:
        return [CPU_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {CPU_PROVIDER: {}}

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def set_providers(
        self,
        providers: Sequence[Provider] | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        """Any provider but the one for CPUs draws a warning."""
        _warn_of_providers(providers)

    def enable_fallback(self) -> None:
        """It has no effect: in ONNX Runtime, it is about other providers."""

    def disable_fallback(self) -> None:
        """It has no effect."""

    def end_profiling(self) -> str:
        """The name of no file, since a session writes no profile."""
        return ""

    def __getstate__(self) -> dict[str, Any]:
        settings = self._sess_options
        state = {
            "version": PICKLE_VERSION,
            "threads": settings.intra_op_num_threads,
            "seed": settings.seed,
            "entries": settings._entries,
        }
        if isinstance(self._engine, CompiledEngine):
            return state | {"compiled": pickling.to_data(self._engine)}
        if settings._calls or not self._source:
            raise Unsupported("a session that has fallen back with such options cannot be pickled")
        return state | {"fallback": astuple(Recipe(self._source, {}).in_memory().source)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > PICKLE_VERSION:
            raise Unsupported(
                f"the session is pickled in version {state['version']}, and this olc reads "
                f"version {PICKLE_VERSION}\n  help: use a newer olc"
            )
        settings = SessionOptions(intra_op_num_threads=state["threads"], seed=state["seed"])
        settings._entries.update(state["entries"])
        self._may_fall_back = False
        if "compiled" in state:
            self._remember(None, settings)
            self._engine = pickling.from_data(state["compiled"], execution(settings))
        else:
            model = Source(*state["fallback"])
            self._remember(model, settings)
            self._engine = FallbackEngine(_install.real_onnxruntime(), model, settings)


def _warn_of_providers(providers: Sequence[Provider] | None) -> None:
    for provider in [providers] if isinstance(providers, str) else providers or []:
        name = provider if isinstance(provider, str) else provider[0]
        if name != CPU_PROVIDER:
            warnings.warn(f"olc has no {name}, and runs the model on the CPU", stacklevel=3)


def _write_files(model: Source, settings: SessionOptions) -> None:
    """Tools open a session only for the optimised model that ONNX Runtime writes, so that does."""
    if settings.enable_profiling:
        warnings.warn("olc writes no profile of a session: `olc bench` gives one", stacklevel=3)
    if path := settings.optimized_model_filepath:
        try:
            FallbackEngine(_install.real_onnxruntime(), model, settings)
        except ImportError:
            warnings.warn(f"only ONNX Runtime can write the optimised model {path}", stacklevel=3)


# ELF, Mach-O and PE. No ONNX file starts so.
_LIBRARY_STARTS = (b"\x7fELF", b"\xcf\xfa\xed\xfe", b"MZ")


def is_library(model: Source) -> bool:
    if isinstance(path := model.model, bytes):
        return False
    if not os.path.exists(path):
        raise NoSuchFile(errno.ENOENT, os.strerror(errno.ENOENT), path)
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4).startswith(_LIBRARY_STARTS)


def _open(
    model: Source, settings: SessionOptions, weights: Path | None, options: ModelOptions
) -> CompiledEngine:
    how = execution(settings)
    for call in settings._calls:
        if call.changes_results:
            raise Unsupported(f"olc lacks SessionOptions.{call.method}")
    if is_library(model) and isinstance(path := model.model, str):
        if options:
            raise InvalidArgument(f"{path} is already compiled, and takes no {', '.join(options)}")
        return CompiledEngine(None, how, {PLAIN: Form(_native.Program.load(path, weights, how))})
    if weights is not None:
        raise InvalidArgument("weights is for a shared library that was compiled with such a file")
    recipe = Recipe(model, options)
    if settings._dims:
        given = (port for port in recipe.declared().inputs if port.value != "initializer")
        names = {dimension for port in given for dimension in port.shape or []}
        overrides = {name: value for name, value in settings._dims.items() if name in names}
        dims = {**overrides, **options.get("dims", {})}
        recipe = replace(recipe, options={**options, "dims": dims})
    return CompiledEngine.compile(recipe, how)
