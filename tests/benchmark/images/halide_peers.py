"""The pipelines in Halide, each with a schedule for one thread and for these very sizes.

A row of an interleaved image is one axis of values, so a stencil needs no shuffles. A pass down the
columns fills one row on the stack, and the pass along the row reads that.
"""

from collections.abc import Callable, Sequence
from typing import Any

import halide as hl
import numpy as np

from harness.tensors import Array

from . import samples
from .library_peers import Call
from .samples import BAR, BAR_ROWS, BINOMIAL, BOX, BOXED_ROWS, DEVIATION, HEIGHT, MEAN, WIDTH

# Halide's expressions and functions, which have no types that mypy can use.
Expr = Any
Func = Any

x, y, c, band, block, row, column = map(hl.Var, ["x", "y", "c", "band", "block", "row", "column"])
VECTOR_BYTES = 32  # With AVX-512, 64 are no quicker.


def _define(value: Expr, *axes: Expr) -> Func:
    function = hl.Func()
    function[list(axes or (x, y))] = value
    return function


def _real(value: Expr) -> Expr:
    return hl.cast(hl.Float(32), value)


def _byte(value: Expr) -> Expr:
    return hl.saturating_cast(hl.UInt(8), hl.cast(hl.Int(32), value + hl.f32(0.5)))


def _rows(image: Array) -> Array:
    return image.reshape(len(image), -1)


def _repeated(image: Array) -> Func:
    """The rows of `image`, whose edges go on for ever."""
    channels = image.size // (HEIGHT * WIDTH)
    end = WIDTH * channels
    inside = hl.clamp(hl.likely(x), 0, end - 1)
    if channels > 1:
        beyond = x % channels + hl.select(x < 0, 0, end - channels)
        chosen = hl.select((x < 0) | (x >= end), beyond, hl.likely(x))
        inside = hl.unsafe_promise_clamped(chosen, 0, end - 1)
    return _define(hl.Buffer(_rows(image))[inside, hl.clamp(y, 0, HEIGHT - 1)])


def _on_the_stack(function: Func, reader: Func, loop: Expr, lanes: int) -> None:
    function.compute_at(reader, loop).store_in(hl.MemoryType.Stack)
    function.align_bounds(x, lanes).vectorize(x, lanes)


def _compile(function: Func, result: Array, is_flat: bool = False) -> Call:
    written = _rows(result) if is_flat else result
    for axis, extent in zip(function.args(), reversed(written.shape), strict=True):
        function.bound(axis, 0, extent)
    target = hl.get_host_target()
    for feature in hl.TargetFeature.NoAsserts, hl.TargetFeature.NoBoundsQuery:
        target = target.with_feature(feature)
    compiled = hl.Pipeline(function).compile_to_callable([], target)
    buffer = hl.Buffer(written)

    def call() -> Array:
        compiled(buffer)
        return result

    return call


def _stencil(image: Array, weights: Sequence[int], finish: Callable[[Expr, Expr], Expr]) -> Call:
    """`finish` is given the weighted sum and the pixel in its middle."""
    source = _repeated(image)
    step = image.size // (HEIGHT * WIDTH)
    bits = 8 * image.itemsize
    taps = list(enumerate(weights, -(len(weights) // 2)))
    down = _define(sum(hl.cast(hl.UInt(2 * bits), source[x, y + n]) * w for n, w in taps))
    total = sum(down[x + n * step, y] * w for n, w in taps)
    result = _define(hl.cast(hl.UInt(bits), finish(total, hl.Buffer(_rows(image))[x, y])))
    lanes = VECTOR_BYTES // image.itemsize
    _on_the_stack(down, result.vectorize(x, lanes), y, lanes)
    return _compile(result, np.empty_like(image), is_flat=True)


def gaussian(image: Array) -> Call:
    return _stencil(image, BINOMIAL, lambda total, _: (total + 128) >> 8)


def box(image: Array) -> Call:
    return _stencil(image, (1, 1, 1), lambda total, _: (total + 4) / 9)


def unsharp(image: Array) -> Call:
    def finish(total: Expr, pixel: Expr) -> Expr:
        blurred = hl.cast(hl.Int(16), (total + 128) >> 8)
        return hl.clamp(2 * hl.cast(hl.Int(16), pixel) - blurred, 0, 255)

    return _stencil(image, BINOMIAL, finish)


def sobel(image: Array) -> Call:
    source = _repeated(image)
    above, own, below = (hl.cast(hl.Int(16), source[x, y + n]) for n in (-1, 0, 1))
    down = _define(hl.Tuple([above + 2 * own + below, below - above]))
    dx = hl.cast(hl.Int(32), down[x + 1, y][0] - down[x - 1, y][0])
    dy = hl.cast(hl.Int(32), down[x - 1, y][1] + 2 * down[x, y][1] + down[x + 1, y][1])
    result = _define(_byte(hl.sqrt(_real(dx * dx + dy * dy))))
    _on_the_stack(down, result.vectorize(x, VECTOR_BYTES), y, VECTOR_BYTES)
    return _compile(result, np.empty_like(image))


def harris(image: Array) -> Call:
    source = _repeated(image)
    smoothing = [(-1, 1), (0, 2), (1, 1)]
    dx = sum((source[x + 1, y + n] - source[x - 1, y + n]) * w for n, w in smoothing)
    dy = sum((source[x + n, y + 1] - source[x + n, y - 1]) * w for n, w in smoothing)
    gradient = _define(hl.Tuple([dx * hl.f32(1 / 12), dy * hl.f32(1 / 12)]))
    inside = hl.clamp(hl.likely(x), 0, WIDTH - 1)
    window = [gradient[inside, hl.clamp(y + n, 0, HEIGHT - 1)] for n in (-1, 0, 1)]
    down = _define(
        hl.Tuple([sum(g[a] * g[b] for g in window) for a, b in [(0, 0), (0, 1), (1, 1)]])
    )
    xx, xy, yy = (down[x - 1, y][n] + down[x, y][n] + down[x + 1, y][n] for n in range(3))
    result = _define(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))
    lanes = VECTOR_BYTES // image.itemsize
    result.split(y, band, row, 8).vectorize(x, lanes)
    gradient.compute_at(result, band).vectorize(x, lanes)
    _on_the_stack(down, result, row, lanes)
    return _compile(result, np.empty_like(image))


class _Resize:
    """A resize along one axis."""

    def __init__(self, old: int, new: int, is_cubic: bool = False) -> None:
        taps = samples.taps(old, new, is_cubic)
        self._first = hl.Buffer(taps.first).copy()
        self._weights = hl.Buffer(taps.weights).copy()
        self._count = taps.count
        self._last = old - taps.count

    def sum(self, position: Expr, read: Callable[[Expr], Expr]) -> Expr:
        first = hl.clamp(self._first[position], 0, self._last)
        if self._count == 2:
            return hl.lerp(read(first), read(first + 1), self._weights[1, position])
        return sum(read(first + n) * self._weights[n, position] for n in range(self._count))


def bilinear(image: Array) -> Call:
    """With two taps each way, it is best to load each where it is needed."""
    source = hl.Buffer(_rows(image))
    down = _Resize(HEIGHT, 224)
    value = _Resize(WIDTH, 224).sum(x, lambda i: down.sum(y, lambda j: _real(source[3 * i + c, j])))
    result = _define(_byte(value), c, x, y)
    result.bound(c, 0, 3).unroll(c).vectorize(x, 8)
    return _compile(result, np.empty((224, 224, 3), np.uint8))


def bicubic(image: Array) -> Call:
    """A band of rows is transposed, so that the pass along them has a vector across the band."""
    source = hl.Buffer(_rows(image))
    down = _define(_Resize(HEIGHT, 224, is_cubic=True).sum(y, lambda j: _real(source[x, j])))
    transposed = _define(down[x, y], y, x)
    value = _Resize(WIDTH, 224, is_cubic=True).sum(x, lambda i: transposed[y, 3 * i + c])
    across = _define(value, y, c, x)
    result = _define(_byte(across[y, c, x]), c, x, y)
    result.bound(c, 0, 3).split(y, band, row, 16).unroll(c).vectorize(x, 8)
    across.compute_at(result, band).vectorize(y, 16).unroll(c)
    transposed.compute_at(result, band).tile(y, x, band, block, row, column, 8, 8)
    transposed.vectorize(row).unroll(column)
    down.compute_at(result, band).vectorize(x, 32)
    down.in_(transposed).compute_at(transposed, band).vectorize(x).unroll(y)
    return _compile(result, np.empty((224, 224, 3), np.uint8))


def letterbox(image: Array) -> Call:
    """Only the rows that the resize reads are converted."""
    source = hl.Buffer(image)

    def primary(channel: int, j: Expr) -> Expr:
        luma = hl.max(_real(source[x, j]) - 16, 0) * hl.f32(1.164)
        u, v = (_real(source[x / 2 * 2 + n, HEIGHT + j / 2]) - 128 for n in range(2))
        chroma = [v * hl.f32(1.596), v * hl.f32(-0.813) - u * hl.f32(0.391), u * hl.f32(2.018)]
        return hl.clamp(luma + chroma[channel], 0, 255)

    down = _Resize(HEIGHT, BOXED_ROWS)
    across = _Resize(WIDTH, BOX)
    inner_row = hl.clamp(y - BAR_ROWS, 0, BOXED_ROWS - 1)

    def mixed(channel: int) -> Expr:
        return down.sum(inner_row, lambda j: primary(channel, j))

    line = _define(hl.Tuple([mixed(channel) for channel in range(3)]))

    def normalised(channel: int) -> Expr:
        resized = hl.likely(across.sum(x, lambda i: line[i, y][channel]))
        boxed = hl.select((y >= BAR_ROWS) & (y < BAR_ROWS + BOXED_ROWS), resized, hl.f32(BAR))
        factor = hl.f32(1 / (255 * DEVIATION[channel]))
        return boxed * factor - hl.f32(MEAN[channel] / DEVIATION[channel])

    result = _define(hl.mux(c, [normalised(channel) for channel in range(3)]), x, y, c)
    result.bound(c, 0, 3).reorder(c, x, y).unroll(c).vectorize(x, 16)
    line.compute_at(result, y).store_in(hl.MemoryType.Stack).vectorize(x, 32)
    return _compile(result, np.empty((3, BOX, BOX), np.float32))
