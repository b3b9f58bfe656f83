"""Runs a model as olc's compiled code.

Compiled code takes a fixed list of tensors of fixed ranks. A feed may have other forms: it may
override an initializer, leave out an optional, or give an input that declares no rank. The model
is compiled for each such form when a run first has it.
"""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from .._errors import InvalidArgument, Unsupported
from .._options import Execution, Feed
from .._ports import NodeArg
from .arguments import tensors_of
from .declared import Declared, DeclaredPort, ModelMetadata
from .form import Form, Targets
from .recipe import Recipe

PLAIN = Feed()


def _rank(port: DeclaredPort, value: Any) -> int:
    if port.kind == "sequence":
        tensors = tensors_of(value, port.name)
        return _rank(replace(port, kind="tensor"), tensors[0]) if tensors else 1
    try:
        return int(np.ndim(value))
    except ValueError as error:
        raise InvalidArgument(f'input "{port.name}" is not a tensor: {error}') from error


class CompiledEngine:
    def __init__(
        self, recipe: Recipe | None, execution: Execution, forms: dict[Feed, Form]
    ) -> None:
        """Without a `recipe`, the plain form is the only one."""
        self.recipe = recipe
        self.forms = forms
        self.keeps_state = False
        self._execution = execution
        # A lock for each process, as one that is held at a fork stays so in the child.
        self._compiling: dict[int, threading.Lock] = {}
        known = next(iter(forms.values()), None)
        self._declared = known.declared if known else self._recipe("be opened").declared()
        self._ports = {port.name: port for port in self._declared.inputs}
        shaped = recipe.options.get("input_shapes", {}) if recipe else self._ports
        self._unranked = [port for port in _unranked(self._declared) if port.name not in shaped]
        self._optional = [port.name for port in self._declared.inputs if port.optional]

    @classmethod
    def compile(cls, recipe: Recipe, execution: Execution) -> Self:
        try:
            forms = {PLAIN: recipe.compile(PLAIN, execution)}
        except Unsupported as error:
            if "has no declared rank" not in str(error):
                raise
            return cls(recipe.in_memory(), execution, {})
        return cls(recipe.lasting(), execution, forms)

    @property
    def metadata(self) -> ModelMetadata:
        return self._declared.metadata

    @property
    def has_other_forms(self) -> bool:
        return bool(self._unranked or self._optional or self.overridable())

    def inputs(self) -> list[NodeArg]:
        if form := self.forms.get(PLAIN):
            return form.describe(form.inputs)
        return [port.describe() for port in self._declared.inputs if port.value is None]

    def outputs(self) -> list[NodeArg]:
        if form := self.forms.get(PLAIN):
            return form.describe(form.outputs)
        return [port.describe() for port in self._declared.outputs]

    def overridable(self) -> list[NodeArg]:
        ports = self._declared.inputs if self.recipe and not self.keeps_state else []
        return [port.describe() for port in ports if port.value == "initializer"]

    def run(
        self, names: Sequence[str] | None, feed: Mapping[str, Any], targets: Targets
    ) -> list[Any]:
        form = self.forms.get(PLAIN)
        if type(feed) is not dict and not isinstance(feed, Mapping):
            raise InvalidArgument(
                f"a feed is a dictionary of arrays, not {type(feed).__name__}\n"
                "  help: olc.predict(session, table) scores a table"
            )
        if form is None or self._optional or feed.keys() != form.input_names:
            feed = {name: value for name, value in feed.items() if self._counts(name, value)}
            form = self._form(self._form_of(feed))
            self._require_names(form, feed)
        return form.run(names, feed, targets)

    def plain(self, purpose: str) -> Form:
        """The one form that there is before any run. `purpose` says what the model needs it for."""
        if PLAIN not in self.forms:
            name = self._unranked[0].name
            raise Unsupported(
                f'input "{name}" has no declared rank, so the model cannot {purpose}\n'
                "  help: give it a shape with input_shapes"
            )
        return self.forms[PLAIN]

    def keep_state(self, dims: Mapping[str, int]) -> None:
        form = self.plain("keep its state")
        if not form.description["state"] and self.recipe:
            recipe = replace(self.recipe, options={**self.recipe.options, "kv_in_place": True})
            form = recipe.compile(PLAIN, self._execution)
        if not form.description["state"]:
            raise InvalidArgument(
                "the model has no state to keep\n"
                "  help: compile it with state={INPUT: OUTPUT}, or with kv_in_place=True"
            )
        shapes = [port.shape or [] for port in form.declared.inputs]
        shapes += [port["shape"] for port in form.description["inputs"]]
        known = {size for shape in shapes for size in shape if isinstance(size, str)}
        if unknown := sorted(dims.keys() - known):
            raise InvalidArgument(
                f'the model has no dimension "{unknown[0]}"\n  help: it has {sorted(known)}'
            )
        self.forms = {PLAIN: form.keeping_state(dims)}
        self.keeps_state = True

    def _counts(self, name: str, value: Any) -> bool:
        """As in ONNX Runtime, `None` leaves an input out. One that is needed is refused later."""
        port = self._ports.get(name)
        return value is not None or bool(port and not port.optional and port.value is None)

    def _form_of(self, feed: Mapping[str, Any]) -> Feed:
        ports = self._declared.inputs
        overridden = [port for port in ports if port.value == "initializer" and port.name in feed]
        absent = [name for name in self._optional if name not in feed]
        if missing := [port.name for port in self._unranked if port.name not in [*feed, *absent]]:
            raise _missing(missing, feed)
        unranked = self._unranked + [port for port in overridden if port.shape is None]
        given = [port for port in unranked if port.name in feed]
        return Feed(
            overridden=tuple(port.name for port in overridden),
            absent=tuple(absent),
            ranks=tuple((port.name, _rank(port, feed[port.name])) for port in given),
        )

    def _form(self, feed: Feed) -> Form:
        if feed not in self.forms:
            changed = [*feed.overridden, *feed.absent, *dict(feed.ranks)]
            recipe = self._recipe(f"take another form of {changed}")
            with self._compiling.setdefault(os.getpid(), threading.Lock()):
                if feed not in self.forms:
                    self.forms[feed] = recipe.compile(feed, self._execution)
        return self.forms[feed]

    def _recipe(self, purpose: str) -> Recipe:
        if self.recipe is None or self.keeps_state:
            state = "keeps its state" if self.keeps_state else "is already compiled"
            raise InvalidArgument(
                f"the model {state}, and cannot {purpose}\n"
                "  help: its initializers are compiled in, and constants=... gives one another value"
            )
        return self.recipe

    def _require_names(self, form: Form, feed: Mapping[str, Any]) -> None:
        """Refuses a feed in ONNX Runtime's words. It may have inputs that the outputs do not need."""
        names = [each.name for each in form.inputs]
        if missing := [name for name in names if name not in feed]:
            raise _missing(missing, feed)
        for name in feed.keys() - form.input_names:
            port = self._ports.get(name)
            if name in form.kept:
                hint = "the session keeps it"
            elif port is None:
                hint = f"the model takes {names}"
            elif port.value == "constant":
                hint = "it is compiled in, with the value that constants=... gave it"
            else:
                continue
            raise InvalidArgument(f"Invalid input name: {name!r}\n  help: {hint}")


def _unranked(declared: Declared) -> list[DeclaredPort]:
    return [port for port in declared.inputs if port.value is None and port.shape is None]


def _missing(names: list[str], feed: Mapping[str, Any]) -> InvalidArgument:
    return InvalidArgument(f"Required inputs ({names}) are missing from input feed ({list(feed)}).")
