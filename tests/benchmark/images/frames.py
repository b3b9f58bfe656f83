"""What it costs to prepare a model's input from a frame, in the same object."""

import json
import tempfile
from functools import partial
from pathlib import Path

from harness.case import Case
from harness.compiler import Compiler
from harness.tensors import Tensors

from .. import engines
from ..tables import Table, milliseconds, ratio
from ..turns import Pace, Start, take_turns
from .samples import DEVIATION, MEAN, frame, nv12_frame

ALONE = "The model alone"
PIPELINE = """version = 1
[[inputs]]
format = "{format}"
[[stages]]
operation = "color-convert"
to = "rgb"
[[stages]]
operation = "resize"
width = 224
height = 224
method = "{method}"
antialias = {antialias}
[[stages]]
operation = "normalise"
mean = {mean}
std = {deviation}
[[stages]]
operation = "model"
file = {model}
"""
# By its name: the frame's format, and the method of the resize.
FORMS = {
    "RGB, bilinear": ("rgb", "bilinear"),
    "NV12, bilinear": ("nv12", "bilinear"),
    "RGB, bicubic with antialiasing": ("rgb", "bicubic"),
}


def measure(compiler: Compiler, model: Case, pace: Pace) -> str:
    frames = {"rgb": frame("uint8", 3), "nv12": nv12_frame()}
    starts: dict[str, Start] = {}
    with tempfile.TemporaryDirectory() as folder:

        def add(name: str, source: Path, feed: Tensors) -> None:
            library = Path(folder, f"{len(starts)}.so")
            compiler.pinned_to(feed).compile(source, library)
            load = partial(engines.olc, library, 1, feed)
            starts[name] = lambda: load().run

        add(ALONE, model.model, model.data_set(0).inputs)
        for name, (format_name, method) in FORMS.items():
            text = PIPELINE.format(
                format=format_name,
                method=method,
                antialias=json.dumps(method == "bicubic"),
                mean=MEAN.tolist(),
                deviation=DEVIATION.tolist(),
                model=json.dumps(str(model.model.resolve()), ensure_ascii=False),
            )
            source = Path(folder, "pipeline.toml")
            source.write_text(text)
            add(name, source, {"image": frames[format_name]})
        times = take_turns(starts, pace)
    table = Table("Frame", "Time (ms)", "Over the model's")
    for name in starts:
        table.add(name, milliseconds(times, name), ratio(times.ratio(name, ALONE)))
    return str(table)
