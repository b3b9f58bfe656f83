"""The `scaling` suite: graphs of thousands of nodes, which show how the compiler's cost grows.

Step `n` of each has two nodes, and makes `v{n + 1}`. The tensors are small, so that weights count
for little.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from harness.tensors import Tensors
from harness.tolerance import Norm

from .example import Example, Examples, drawn
from .syntax import parse
from .values import f32, noise, weights

RECIPES = Examples(second_opinion=False)
NODE_COUNTS = (2_000, 20_000)
WIDTH = 16


def graph(steps: list[str], constants: Tensors, join: str | None = None) -> Example:
    """`join` takes every step's result. Without it, the output is the last one."""
    results = [f"v{n + 1}" for n in range(len(steps))]
    last = f"{join}({', '.join(results)})" if join else f"Identity({results[-1]})"
    text = f"(float[8,{WIDTH}] v0) => (y) {{ {' '.join(steps)} y = {last} }}"
    example = drawn(parse(text, 17, **constants))
    example.tolerance = Norm(1e-3)
    return example


def elementwise(count: int) -> Example:
    steps = [f"a{n} = Add(v{n}, c{n}) v{n + 1} = Tanh(a{n})" for n in range(count)]
    return graph(steps, {f"c{n}": noise(WIDTH) for n in range(count)})


def matmul(count: int) -> Example:
    """Each matrix is near the identity, so that the values neither vanish nor overflow."""
    steps = [f"a{n} = MatMul(v{n}, w{n}) v{n + 1} = Relu(a{n})" for n in range(count)]
    matrices = (f32(np.eye(WIDTH)) + noise(WIDTH, WIDTH, scale=1e-3) for _ in range(count))
    return graph(steps, {f"w{n}": matrix for n, matrix in enumerate(matrices)})


def fan_out(join: str, count: int) -> Example:
    """Every step reads the input, and all their results are alive until they are joined."""
    steps = [f"a{n} = MatMul(v0, w{n}) v{n + 1} = Relu(a{n})" for n in range(count)]
    return graph(steps, {f"w{n}": weights(WIDTH, WIDTH) for n in range(count)}, join)


def ladder(count: int) -> Example:
    """Every tensor has two readers, so the paths through the graph double with each step."""
    steps = [f"a{n} = Sub(v{n}, v{max(n - 1, 0)}) v{n + 1} = Max(a{n}, v{n})" for n in range(count)]
    return graph(steps, {})


def views(count: int) -> Example:
    return graph([f"a{n} = Transpose(v{n}) v{n + 1} = Transpose(a{n})" for n in range(count)], {})


SHAPES: dict[str, Callable[[int], Example]] = {
    "elementwise": elementwise,
    "matmul": matmul,
    "fan_out_concat": partial(fan_out, "Concat<axis=0>"),
    "fan_out_sum": partial(fan_out, "Sum"),
    "ladder": ladder,
    "views": views,
}
for name, shape in SHAPES.items():
    for nodes in NODE_COUNTS:
        RECIPES.add_as(f"{name}_{nodes}", partial(shape, nodes // 2))
