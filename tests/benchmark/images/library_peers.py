"""The pipelines as calls of OpenCV and Pillow, which write into buffers that are made once."""

from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image

from harness.tensors import Array

from .samples import BAR, BAR_ROWS, BINOMIAL, BOX, BOXED_ROWS, DEVIATION, HEIGHT, MEAN, WIDTH

Call = Callable[[], Array]

REPEAT = cv2.BORDER_REPLICATE
cv2.setNumThreads(1)


def gaussian(image: Array) -> Call:
    """It is quicker this way than by `GaussianBlur`."""
    weights = np.array(BINOMIAL) / sum(BINOMIAL)
    result = np.empty_like(image)
    return lambda: cv2.sepFilter2D(image, -1, weights, weights, result, borderType=REPEAT)


def box(image: Array) -> Call:
    result = np.empty_like(image)
    return lambda: cv2.blur(image, (3, 3), result, borderType=REPEAT)


def unsharp(image: Array) -> Call:
    blur = gaussian(image)
    result = np.empty_like(image)
    return lambda: cv2.addWeighted(image, 2, blur(), -1, 0, result)


def sobel(image: Array) -> Call:
    dx, dy, length = np.empty((3, HEIGHT, WIDTH), np.float32)
    result = np.empty_like(image)

    def call() -> Array:
        cv2.Sobel(image, cv2.CV_32F, 1, 0, dx, borderType=REPEAT)
        cv2.Sobel(image, cv2.CV_32F, 0, 1, dy, borderType=REPEAT)
        return cv2.convertScaleAbs(cv2.magnitude(dx, dy, length), result)

    return call


def harris(image: Array) -> Call:
    result = np.empty_like(image)
    return lambda: cv2.cornerHarris(image, 3, 3, 0.04, result, REPEAT)


def bilinear(image: Array) -> Call:
    result = np.empty((224, 224, 3), np.uint8)
    return lambda: cv2.resize(image, (224, 224), result)


def bicubic(image: Array) -> Call:
    picture = Image.fromarray(image)
    return lambda: np.asarray(picture.resize((224, 224), Image.Resampling.BICUBIC))


def letterbox(image: Array) -> Call:
    rgb = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    boxed = np.full((BOX, BOX, 3), BAR, np.uint8)
    planes = list(np.empty((3, BOX, BOX), np.uint8))
    result = np.empty((3, BOX, BOX), np.float32)
    channels = list(zip(planes, 1 / (255 * DEVIATION), -MEAN / DEVIATION, result, strict=True))

    def call() -> Array:
        cv2.cvtColor(image, cv2.COLOR_YUV2RGB_NV12, rgb)
        cv2.resize(rgb, (BOX, BOXED_ROWS), boxed[BAR_ROWS : BAR_ROWS + BOXED_ROWS])
        cv2.split(boxed, planes)
        for plane, factor, shift, normalised in channels:
            cv2.addWeighted(plane, factor, plane, 0, shift, normalised, cv2.CV_32F)
        return result

    return call
