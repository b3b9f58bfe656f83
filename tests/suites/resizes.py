"""The `resizes` suite: a pipeline that resizes `like` a library gives that library's results.

The checks of a library that is not installed are left out, as those of torchvision are in CI.
"""

import importlib.util
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.compiler import Compiler
from harness.library import Library
from harness.memory import GuardedMemory
from harness.tensors import Array

# A height and a width.
Size = tuple[int, int]

PIPELINE = """version = 1
[inputs.image]
type = "{dtype}"
channels = {channels}
[inputs.frame]
format = "grey"
[[stages]]
operation = "resize"
size_of = "frame"
like = "{library}"
method = "{method}"
{antialias}
"""
# Whole factors and exact ties, a photograph's, one axis alone, and axes that go different ways.
SIZES: list[tuple[Size, Size]] = [
    ((270, 480), (56, 56)),
    ((37, 53), (101, 160)),
    ((64, 96), (32, 48)),
    ((30, 20), (60, 60)),
    ((90, 31), (17, 77)),
    ((20, 300), (20, 70)),
    ((300, 20), (70, 20)),
    ((1, 1), (3, 4)),
    ((9, 7), (1, 1)),
]
PINNED = SIZES[:2]
DRAWN_SIZES = 20


@dataclass(frozen=True)
class Resize:
    library: str
    method: str
    antialias: bool | None
    dtype: str

    @property
    def channels(self) -> int:
        """Pillow has colour only in bytes."""
        return 3 if self.dtype == "uint8" else 1

    @property
    def tolerance(self) -> float:
        return 0 if self.method == "nearest" else 1e-4 if self.dtype == "float32" else 1


def _pillow(resize: Resize, image: Array, size: Size) -> Array:
    from PIL import Image

    method = Image.Resampling["BOX" if resize.method == "area" else resize.method.upper()]
    return np.asarray(Image.fromarray(image).resize(size[::-1], method))


def _opencv(resize: Resize, image: Array, size: Size) -> Array:
    import cv2

    method = getattr(cv2, "INTER_" + resize.method.removeprefix("bi").upper())
    return np.asarray(cv2.resize(image, size[::-1], interpolation=method))


def _torchvision(resize: Resize, image: Array, size: Size) -> Array:
    import torch
    from torchvision.transforms import InterpolationMode, v2

    planes = torch.from_numpy(np.atleast_3d(image)).permute(2, 0, 1)
    method = InterpolationMode(resize.method)
    resized = v2.functional.resize(planes, size, method, antialias=resize.antialias is not False)
    return np.asarray(resized.permute(1, 2, 0)).reshape(size + image.shape[2:])


@dataclass(frozen=True)
class Peer:
    module: str
    resize: Callable[[Resize, Array, Size], Array]
    methods: list[tuple[str, bool | None]]
    dtypes: tuple[str, ...] = ("uint8", "uint16", "float32")


COMMON: list[tuple[str, bool | None]] = [("nearest", None), ("bilinear", None), ("bicubic", None)]
PEERS = {
    "pillow": Peer("PIL", _pillow, [*COMMON, ("area", None)]),
    "opencv": Peer("cv2", _opencv, [*COMMON, ("area", None)]),
    "torchvision": Peer(
        "torchvision",
        _torchvision,
        [*COMMON, ("bilinear", False), ("bicubic", False)],
        ("uint8", "float32"),
    ),
}
CHECKS = {
    f"{library}_{method}{'_aliased' * (antialias is False)}_{dtype}": Resize(
        library, method, antialias, dtype
    )
    for library, peer in PEERS.items()
    if importlib.util.find_spec(peer.module)
    for method, antialias in peer.methods
    for dtype in peer.dtypes
}


def _noise(resize: Resize, size: Size, random: np.random.Generator) -> Array:
    """Much of it is black or white, so that a cubic overshoots."""
    shape = size + (resize.channels,) * (resize.channels > 1)
    white = 1 if resize.dtype == "float32" else np.iinfo(resize.dtype).max
    return (np.clip(random.uniform(-0.3, 1.3, shape), 0, 1) * white).astype(resize.dtype)


def differences(
    resize: Resize, olc: Path, sizes: list[tuple[Size, Size]], pinned: list[tuple[Size, Size]]
) -> dict[str, float]:
    """The greatest difference at each pair of sizes."""
    random = np.random.default_rng(0)
    antialias = "" if resize.antialias is None else f"antialias = {resize.antialias}".lower()
    keys = vars(resize) | {"channels": resize.channels, "antialias": antialias}
    found: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        pipeline = Path(folder, "resize.toml")
        pipeline.write_text(PIPELINE.format_map(keys))

        def load(compiler: Compiler) -> Library:
            path = Path(folder, f"{len(found)}.{len(compiler.flags)}.so")
            compiler.compile(pipeline, path)
            return Library(path)

        general = load(Compiler(olc))
        for old, new in sizes:
            feed = {"image": _noise(resize, old, random), "frame": np.zeros(new, np.uint8)}
            expected = PEERS[resize.library].resize(resize, feed["image"], new).astype(np.float64)
            libraries = {"open": general}
            if (old, new) in pinned:
                libraries["pinned"] = load(Compiler(olc).pinned_to(feed))
            for form, library in libraries.items():
                memory = GuardedMemory()
                [result] = library.call(memory.inputs(feed), memory).outputs().values()
                found[f"{old} to {new}, {form}"] = float(np.abs(result - expected).max())
    return found


def check(name: str, olc: Path) -> str | None:
    """Describes how olc fails the check."""
    resize = CHECKS[name]
    drawn = np.random.default_rng(1).integers(1, 120, (DRAWN_SIZES, 4)).tolist()
    sizes = SIZES + [((a, b), (c, d)) for a, b, c, d in drawn]
    for place, difference in differences(resize, olc, sizes, PINNED).items():
        if not difference <= resize.tolerance:
            return f"off by {difference:.3g} from {place}"
    return None
