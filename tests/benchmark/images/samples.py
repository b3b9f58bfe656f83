"""The frames that are timed, and the numbers that every engine's resize is made of."""

from dataclasses import dataclass

import cv2
import numpy as np

from harness.tensors import Array

HEIGHT = 1080
WIDTH = 1920
BINOMIAL = (1, 4, 6, 4, 1)
MEAN = np.array([0.485, 0.456, 0.406])
DEVIATION = np.array([0.229, 0.224, 0.225])
# The side of the letterbox, the value of its bars, and the rows between them.
BOX = 608
BAR = 114
BOXED_ROWS = BOX * HEIGHT // WIDTH
BAR_ROWS = (BOX - BOXED_ROWS) // 2


def frame(dtype: str, channels: int) -> Array:
    """Patches with soft edges and some noise, which no filter takes far beyond black or white."""
    random = np.random.default_rng(0)
    patches = cv2.resize(random.uniform(0.2, 0.8, (54, 96, channels)), (WIDTH, HEIGHT))
    shares = patches + random.uniform(-0.1, 0.1, patches.shape)
    return np.asarray(shares * (1 if dtype == "float32" else np.iinfo(dtype).max), dtype)


def nv12_frame() -> Array:
    planes = cv2.cvtColor(frame("uint8", 3), cv2.COLOR_RGB2YUV_I420)
    chroma = planes[HEIGHT:].reshape(2, -1).T.reshape(HEIGHT // 2, WIDTH)
    return np.concatenate([planes[:HEIGHT], chroma])


@dataclass(frozen=True)
class Taps:
    """For each pixel along one axis of a resize, its first old pixel and a row of weights."""

    first: Array
    weights: Array

    @property
    def count(self) -> int:
        return int(self.weights.shape[1])


def taps(old: int, new: int, is_cubic: bool) -> Taps:
    """Those of a bilinear resize, or of a bicubic one with antialiasing, that shrinks."""
    scale = old / new
    distances = np.abs(np.arange(old) + 0.5 - (np.arange(new)[:, None] + 0.5) * scale)
    if is_cubic:
        t = distances / scale
        outer = -0.5 * (t - 1) * (t - 2) ** 2
        matrix = np.select([t < 1, t < 2], [(1.5 * t - 2.5) * t * t + 1, outer])
    else:
        matrix = np.maximum(1 - distances, 0)
    matrix /= matrix.sum(axis=1, keepdims=True)
    used = [np.flatnonzero(row) for row in matrix]
    count = max(columns[-1] - columns[0] + 1 for columns in used)
    first = np.array([min(columns[0], old - count) for columns in used], np.int32)
    weights = np.take_along_axis(matrix, first[:, None] + np.arange(count), axis=1)
    return Taps(first, weights.astype(np.float32))
