"""How the cost of a forest grows, and boosted ones beside lleaves and CatBoost."""

import zlib
from functools import partial
from pathlib import Path

import numpy as np

from harness.case import Case
from harness.tensors import Tensors
from suites.forests import FORESTS
from suites.models.classical import train_lightgbm
from suites.symmetric import BOOSTERS, INPUT, Booster, import_catboost, native_file
from suites.values import f32

from .. import engines
from ..engines import Engine, Load, Setup
from ..race import OLC, ONNX_RUNTIME, Race
from ..tables import Table, milliseconds, number, ratio
from . import machine
from .section import Measurements

BOOSTED = "lightgbm"
LLEAVES = "lleaves"
CATBOOST = "CatBoost"
CASES = [
    *(f"forests/{forest.name}" for forest in FORESTS),
    *(f"forests/{booster.name}" for booster in BOOSTERS),
    f"models/{BOOSTED}",
]


def measure(cases: list[Case], found: Measurements) -> None:
    by_name = {case.name: case for case in cases}
    boosted = by_name.pop(BOOSTED, None)
    symmetric = {each: by_name.pop(each.name) for each in BOOSTERS if each.name in by_name}
    if by_name:
        _measure_growth(by_name, found)
    if boosted:
        _measure_boosted(boosted, found)
    if symmetric:
        _measure_symmetric(symmetric, found)


def _measure_growth(cases: dict[str, Case], found: Measurements) -> None:
    figures = ["olc (ms)", "For each tree, level and row (ns)", "Speed-up over ONNX Runtime"]
    table = Table("Trees", "Depth", "Rows", *figures, labels=0)
    for forest in [forest for forest in FORESTS if forest.name in cases]:
        with Race(cases[forest.name], found.pace) as race:
            loads: dict[str, Load] = {
                OLC: race.olc(race.pinned(found.compiler)),
                ONNX_RUNTIME: partial(engines.onnxruntime, race.case.model, Setup()),
            }
            result = found.checked(race.run(loads))
        seconds = result.times.median(OLC)
        step = seconds and 1e9 * seconds / (forest.trees * forest.depth * forest.rows)
        sizes = [f"{size:,}" for size in (forest.trees, forest.depth, forest.rows)]
        table.add(*sizes, milliseconds(result.times, OLC), number(step), ratio(result.speedup))
    found.blocks["forests"] = str(table)


def _measure_boosted(case: Case, found: Measurements) -> None:
    with Race(case, found.pace) as race:
        [output] = race.data_set.outputs
        loads: dict[str, Load] = {
            OLC: race.olc(race.pinned(found.compiler)),
            LLEAVES: partial(_lleaves, case.folder, output),
        }
        times = found.checked(race.run(loads)).times
    table = Table("Model", "olc (ms)", "lleaves (ms)", "Speed-up")
    cells = [milliseconds(times, OLC), milliseconds(times, LLEAVES)]
    table.add(case.name, *cells, ratio(times.ratio(LLEAVES, OLC)))
    found.blocks["lleaves"] = str(table)


def _lleaves(folder: Path, output: str, feed: Tensors) -> Engine:
    """It reads LightGBM's own format and compiles slowly, so both are kept beside the case."""
    import lleaves

    text = folder / "lightgbm.txt"
    if not text.exists():
        regressor, _ = train_lightgbm()
        regressor.booster_.save_model(text)
    processor = zlib.crc32(f"{machine.processor()} {machine.model_number()}".encode())
    model = lleaves.Model(str(text))
    model.compile(cache=str(folder / f"lleaves-{processor:08x}.o"))
    # It would convert the rows to float64 in each call.
    run = partial(model.predict, feed["X"].astype(np.float64), n_jobs=1)
    return Engine(run, lambda: {output: f32(run())[:, None]})


def _measure_symmetric(cases: dict[Booster, Case], found: Measurements) -> None:
    version = import_catboost().__version__
    table = Table("Model", "Depth", "olc (ms)", f"CatBoost {version} (ms)", "Speed-up")
    for booster, case in cases.items():
        with Race(case, found.pace) as race:
            loads: dict[str, Load] = {
                OLC: race.olc(race.pinned(found.compiler)),
                CATBOOST: partial(_catboost, booster, case),
            }
            times = found.checked(race.run(loads)).times
        cells = [milliseconds(times, OLC), milliseconds(times, CATBOOST)]
        table.add(case.name, str(booster.depth), *cells, ratio(times.ratio(CATBOOST, OLC)))
    found.blocks["catboost"] = str(table)


def _catboost(booster: Booster, case: Case, feed: Tensors) -> Engine:
    """It is quickest with a pool of columns that is made beforehand, and with raw scores."""
    catboost = import_catboost()
    model = catboost.CatBoost().load_model(str(native_file(case)))
    pool = catboost.Pool(np.asfortranarray(feed[INPUT]), thread_count=1)
    run = partial(model.predict, pool, prediction_type="RawFormulaVal", thread_count=1)
    return Engine(run, partial(booster.outputs, model, pool))
