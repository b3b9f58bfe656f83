"""Times the gallery's pipelines beside Halide, OpenCV and Pillow, and writes its tables."""

import sys
from pathlib import Path

from harness import packages
from harness.arguments import ROOT
from harness.case import Case
from harness.compiler import Compiler

from ..page import machine
from ..page.blocks import fill
from ..turns import Pace

PAGE = "examples/images/README.md"
MODEL = "models/resnet18"
PEERS = {"halide": "Halide", "opencv-python-headless": "OpenCV", "pillow": "Pillow"}


def write(compiler: Compiler, model: Case, pace: Pace, output: Path) -> None:
    """Writes the page under `output`. `model` is the one that frames are prepared for."""
    packages.install(Path(__file__).with_name("requirements.txt"), "--no-deps")
    from . import frames, gallery

    blocks = {
        "machine": machine.describe(compiler.olc, sys.argv[1:], PEERS),
        "images": gallery.measure(compiler, pace),
        "frames": frames.measure(compiler, model, pace),
    }
    text = fill((ROOT / PAGE).read_text(), blocks)
    (output / PAGE).parent.mkdir(parents=True, exist_ok=True)
    (output / PAGE).write_text(text)
    print(f"\nwrote {output / PAGE}")
