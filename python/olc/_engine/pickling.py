"""A compiled engine as plain data, from which another process makes it with no compiling.

Users keep pickles, so each version of this data must stay readable.
"""

from dataclasses import astuple
from typing import Any

from .. import _native
from .._errors import Fail, InvalidArgument
from .._options import Execution, Feed, Source
from .compiled import CompiledEngine
from .form import Form
from .recipe import Recipe


def to_data(engine: CompiledEngine) -> dict[str, Any]:
    if engine.keeps_state:
        raise InvalidArgument(
            "a session that keeps its state cannot be pickled\n"
            "  help: make it with kv_in_place=True, pickle it before keep_state, and call that "
            "where it arrives"
        )
    forms = [(astuple(feed), dict(form.program.files())) for feed, form in engine.forms.items()]
    data: dict[str, Any] = {"forms": forms}
    if engine.recipe and engine.has_other_forms:
        recipe = engine.recipe.in_memory()
        data |= {"source": astuple(recipe.source), "options": dict(recipe.options)}
    return data


def from_data(data: dict[str, Any], execution: Execution) -> CompiledEngine:
    try:
        forms = {Feed(*feed): Form(_load(files, execution)) for feed, files in data["forms"]}
    except Fail as error:
        if "processor" not in str(error):
            raise
        help = 'for other machines, make the session with a list such as cpu="avx512,avx2,sse4.2"'
        raise Fail(f"{error}\n  help: {help}") from None
    recipe = Recipe(Source(*data["source"]), data["options"]) if "source" in data else None
    return CompiledEngine(recipe, execution, forms)


def _load(files: dict[str, bytes], execution: Execution) -> _native.Program:
    if "package" in files:
        return _native.Program.unpack(files["package"], execution)
    return _native.Program.load_contents(files["library"], files.get("weights"), execution)
