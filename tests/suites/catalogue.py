"""Lists the suites, and makes their cases."""

import importlib
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness.arguments import matching, suite_of
from harness.case import Case, Recipe
from harness.process import Failure, isolated

SECONDS_TO_MAKE = 4 * 3600  # The first model waits for PyTorch's download.


@dataclass(frozen=True)
class Suite:
    holds: str
    is_slow_to_make: bool = False


# Each is a module with `RECIPES`, which is imported only when it is named.
SUITES = {
    "node": Suite("ONNX's own tests of its operators"),
    "edges": Suite("small models at the places where compilers and runtimes go wrong"),
    "wild": Suite("valid models of the unusual kinds that exporters and quantisers write"),
    "libraries": Suite("models from scikit-learn, LightGBM and XGBoost, with their predictions"),
    "operators": Suite("single operators, at sizes worth timing"),
    "forests": Suite("ensembles of trees, from small to large", is_slow_to_make=True),
    "scaling": Suite("graphs of thousands of nodes", is_slow_to_make=True),
    "models": Suite("published models, which are downloaded", is_slow_to_make=True),
    "apps": Suite("networks for images of any size, and quantisers' files", is_slow_to_make=True),
}


def select(patterns: list[str]) -> dict[str, Recipe]:
    """The recipes that match any `SUITE` or `SUITE/GLOB`, by `SUITE/NAME`."""
    selected: dict[str, Recipe] = {}
    for pattern in patterns:
        suite = suite_of(pattern)
        if suite not in SUITES:
            raise SystemExit(f"there is no suite {suite}; there are {', '.join(SUITES)}")
        recipes = importlib.import_module(f"suites.{suite}").RECIPES
        selected |= {f"{suite}/{name}": recipes[name] for name in matching(pattern, recipes)}
    return selected


def make(recipes: dict[str, Recipe], root: Path, refresh: bool = False) -> dict[str, Case]:
    """Makes the cases that `root` lacks. With `refresh`, the quick ones are all made anew."""
    cases = {name: Case(root / name) for name in recipes}
    needed = {
        case: recipes[name]
        for name, case in cases.items()
        if not case.is_whole() or (refresh and not SUITES[suite_of(name)].is_slow_to_make)
    }
    if needed:
        print(f"making {len(needed)} of {len(cases)} cases in {root}", flush=True)
        try:
            isolated(partial(_write, needed), SECONDS_TO_MAKE)
        except Failure as failure:
            raise SystemExit(f"cannot make the cases: {failure}") from failure
    return cases


def _write(recipes: dict[Case, Recipe]) -> None:
    for case, recipe in recipes.items():
        shutil.rmtree(case.folder, ignore_errors=True)
        case.folder.mkdir(parents=True)
        try:
            recipe(case)
        except Exception as error:
            raise RuntimeError(f"{case.name}: {error!r}") from error
