"""Turns a function that writes a model's files into a recipe.

The function returns the inputs of each data set. The first has the shapes that the benchmark times,
and the others change the open sizes. The expected outputs are ONNX Runtime's.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from harness import packages
from harness.case import Case, DataSet, Recipe
from harness.reference import run_onnxruntime
from harness.tensors import Tensors
from harness.tolerance import Norm

Export = Callable[[Path], list[Tensors]]


class Models(dict[str, Recipe]):
    """Recipes by name. The exporters take gigabytes, so they are installed only when one runs."""

    def __init__(self, needs_exporters: bool = True) -> None:
        super().__init__()
        self._needs_exporters = needs_exporters

    def add(self, norm: float = 1e-4) -> Callable[[Export], Export]:
        """A decorator. The case has the function's name, and `norm` is its tolerance."""

        def register(export: Export) -> Export:
            self[export.__name__] = partial(self._write, export, Norm(norm))
            return export

        return register

    def _write(self, export: Export, tolerance: Norm, case: Case) -> None:
        print(f"exporting {case.name}", flush=True)
        if self._needs_exporters:
            packages.install(Path(__file__).with_name("requirements.txt"))
        feeds = export(case.model)
        results = run_onnxruntime(case.model, feeds)
        case.save([DataSet(*pair) for pair in zip(feeds, results, strict=True)], tolerance)
