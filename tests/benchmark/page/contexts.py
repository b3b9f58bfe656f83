"""One step of a language model after a short and a long context, with each form of its cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from harness.case import Case, DataSet
from harness.decoder import TOKEN_AXIS, cache, total_length, with_cache_rows
from harness.process import isolated
from harness.reference import run_onnxruntime
from harness.tensors import Tensors

from ..race import OLC, Race
from ..tables import Table, milliseconds
from ..turns import SECONDS_TO_ANSWER
from .section import Measurements

CASES = ["models/smollm2_decode"]
PAST_LENGTHS = (128, 2048)
LOGITS = "logits"


def _as_f16(feed: Tensors) -> Tensors:
    return feed | {name: past.astype(np.float16) for name, past in cache(feed).items()}


def _as_int8(feed: Tensors) -> Tensors:
    narrow = dict(feed)
    for name, past in cache(feed).items():
        scale = np.abs(past).max(-1, keepdims=True) / 127
        narrow[name] = np.rint(past / scale).astype(np.int8)
        narrow[f"{name}.scale"] = scale
    return narrow


@dataclass(frozen=True)
class Form:
    label: str
    flags: tuple[str, ...] = ()
    convert: Callable[[Tensors], Tensors] = dict
    in_place: bool = True

    def data_set(self, step: DataSet) -> DataSet:
        feed = step.inputs
        if self.in_place:
            feed = with_cache_rows(feed, total_length(feed))
        return DataSet(self.convert(feed), step.outputs)


FORMS = (
    Form("f32, in two buffers", in_place=False),
    Form("f32, in place"),
    Form("f16, in place", ("--kv-cache", "f16"), _as_f16),
    Form("int8, in place", ("--kv-cache", "int8"), _as_int8),
)


def measure(cases: list[Case], found: Measurements) -> None:
    [case] = cases
    loads = {}
    data_sets = {}
    with Race(case, found.pace) as race:
        steps = {length: _step_after(length, race) for length in PAST_LENGTHS}
        for form in FORMS:
            load = race.olc(found.compiler.with_flags(*form.flags), in_place=form.in_place)
            for length, step in steps.items():
                loads[_engine(form, length)] = load
                data_sets[_engine(form, length)] = form.data_set(step)
        times = found.checked(race.run(loads, data_sets)).times
    table = Table("Cache", *(f"After {length:,} tokens (ms)" for length in PAST_LENGTHS))
    for form in FORMS:
        table.add(form.label, *(milliseconds(times, _engine(form, n)) for n in PAST_LENGTHS))
    found.blocks["contexts"] = str(table)


def _engine(form: Form, length: int) -> str:
    return f"{OLC}, {form.label}, after {length}"


def _step_after(length: int, race: Race) -> DataSet:
    """Repeats the case's own past up to that length. Only the logits are checked."""
    feed = race.data_set.inputs | {"attention_mask": np.ones((1, length + 1), np.int64)}
    for name, past in cache(feed).items():
        feed[name] = past.take(np.arange(length), TOKEN_AXIS, mode="wrap")
    return DataSet(feed, isolated(partial(_logits, race.case, feed), SECONDS_TO_ANSWER))


def _logits(case: Case, feed: Tensors) -> Tensors:
    [outputs] = run_onnxruntime(case.model, [feed])
    return {LOGITS: outputs[LOGITS]}
