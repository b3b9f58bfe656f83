"""Decoders: their caches, kept by a session or shared with it, and their last token."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest

import olc

Model = Callable[[str], Path]
Feed = dict[str, Any]

# As PyTorch exports one: the past's length gives positions, and a Concat lengthens it.
CONCAT = """(float[batch, 2, new, 8] x, float[batch, 2, past, 8] key, float[batch, 2, past, 8] value)
    => (float[batch, 2, new, 8] y, float[batch, 2, total, 8] keys, float[batch, 2, total, 8] values) {
    length = Shape<start = 2, end = 3>(key)
    position = Cast<to = 1>(length)
    moved = Add(x, position)
    turned = Sin(moved)
    joined = Concat<axis = -2>(key, turned)
    keys = Identity(joined)
    values = Concat<axis = 2>(value, x)
    columns = Transpose<perm = [0, 1, 3, 2]>(joined)
    scores = MatMul(x, columns)
    shares = Softmax(scores)
    y = MatMul(shares, values)
}"""
GROUPED = """(float[batch, new, 32] x, int32[batch, total] mask,
    float[batch, 2, past, width] key, float[batch, 2, past, width] value)
    => (float[batch, new, 32] y, float[batch, 2, total, 16] keys, float[batch, 2, total, 16] values)
    <int64[1] one = {1}, int32 unit = {1}, int64 second = {1}> {
    counts = ReduceSum<keepdims = 0>(mask, one)
    last = Sub(counts, unit)
    sizes = Shape(mask)
    long = Gather(sizes, second)
    total = Cast<to = 6>(long)
    turned = Sin(x)
    y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>(
        x, turned, x, key, value, last, total)
}"""


def steps(graph: str, batch: int) -> list[Feed]:
    """A prompt, and then enough single tokens for a cache to outgrow its first room."""
    random, feeds, total = np.random.default_rng(0), [], 0
    for new in [5, *[1] * 80]:
        total += new
        shape = (batch, 2, new, 8) if graph == CONCAT else (batch, new, 32)
        feeds.append({"x": random.standard_normal(shape, np.float32)})
        if graph == GROUPED:
            feeds[-1]["mask"] = np.ones((batch, total), np.int32)
    return feeds


def expected(path: Path, feeds: list[Feed]) -> tuple[list[Any], Any]:
    """The result of each step, and the last keys."""
    session = onnxruntime.InferenceSession(path)
    batch = len(feeds[0]["x"])
    key = value = np.zeros((batch, 2, 0, 16 if "mask" in feeds[0] else 8), np.float32)
    results = []
    for feed in feeds:
        y, key, value = session.run(None, feed | {"key": key, "value": value})
        results.append(y)
    return results, key


@pytest.mark.parametrize(
    "graph, options, dims",
    [
        (CONCAT, {}, {}),
        (CONCAT, {"kv_in_place": True}, {"past": 50}),
        (GROUPED, {}, {}),
        (GROUPED, {}, {"past": 50, "width": 16}),
        (GROUPED, {"kv_page_size": 4}, {}),
    ],
    ids=["concat", "concat-sized", "grouped", "grouped-sized", "paged"],
)
def test_a_session_keeps_the_cache(model: Model, graph: str, options: Any, dims: Any) -> None:
    path = model(graph)
    session = olc.InferenceSession(path, **options)
    session.keep_state(dims)
    assert [port.name for port in session.get_outputs()] == ["y"]
    for batch in [1, 3]:
        feeds = steps(graph, batch)
        assert [port.name for port in session.get_inputs()] == list(feeds[0])
        results, keys = expected(path, feeds)
        for number, (feed, result) in enumerate(zip(feeds, results, strict=True)):
            if number in [0, 9]:
                with pytest.raises(olc.InvalidArgument):
                    session.run(None, feed | {"x": np.zeros((2, 3), np.float32)})
            np.testing.assert_allclose(session.run(None, feed)[0], result, atol=2e-5)
        if "kv_page_size" not in options:
            held = session.state()["key"]
            assert (held.shape[2] > keys.shape[2]) == (not dims)
            np.testing.assert_allclose(held[:, :, : keys.shape[2]], keys, atol=2e-5)
        session.reset_state()


def test_a_cache_is_shared_through_a_binding(model: Model) -> None:
    path = model(GROUPED)
    session = olc.InferenceSession(path)
    binding = session.io_binding()
    binding.bind_output("y")
    for past, present in [("key", "keys"), ("value", "values")]:
        cache = olc.OrtValue.ortvalue_from_shape_and_type([1, 2, 100, 16], np.float32)
        binding.bind_ortvalue_input(past, cache)
        binding.bind_ortvalue_output(present, cache)
    feeds = steps(GROUPED, 1)
    for feed, result in zip(feeds, expected(path, feeds)[0], strict=True):
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        session.run_with_iobinding(binding)
        np.testing.assert_allclose(binding.get_outputs()[0].numpy(), result, atol=2e-5)


def test_a_cache_of_concats_is_shared_through_a_binding(model: Model) -> None:
    path = model(CONCAT)
    session = olc.InferenceSession(path, kv_in_place=True)
    assert [(port.name, port.shape[-2]) for port in session.get_inputs()[1:]] == [
        ("key", "past.capacity"),
        ("value", "past.capacity"),
        ("key.length", "past"),
    ]
    assert session.get_outputs()[1].shape[2] == "past.capacity"
    binding = session.io_binding()
    binding.bind_output("y")
    for past, present in [("key", "keys"), ("value", "values")]:
        cache = olc.OrtValue.ortvalue_from_numpy(np.full([1, 2, 100, 8], np.nan, np.float32))
        binding.bind_ortvalue_input(past, cache)
        binding.bind_ortvalue_output(present, cache)
    feeds, length = steps(CONCAT, 1), 0
    for feed, result in zip(feeds, expected(path, feeds)[0], strict=True):
        binding.bind_cpu_input("x", feed["x"])
        binding.bind_cpu_input("key.length", np.empty((length, 0), np.uint8))
        session.run_with_iobinding(binding)
        length += feed["x"].shape[2]
        np.testing.assert_allclose(binding.get_outputs()[0].numpy(), result, atol=2e-5)
    binding.bind_cpu_input("key.length", np.empty((101, 0), np.uint8))
    with pytest.raises(olc.InvalidArgument, match="fewer rows"):
        session.run_with_iobinding(binding)


def test_the_first_axis_of_a_pool_counts_pages(model: Model) -> None:
    session = olc.InferenceSession(model(GROUPED), kv_page_size=4)
    shapes = {port.name: port.shape for port in session.get_inputs() + session.get_outputs()}
    assert shapes["key"] == shapes["keys"] == ["kv_pages", 2, 4, 16]


def test_a_named_state(model: Model) -> None:
    path = model(
        "(float[N] x, float[N] sum) => (float[N] y, float[N] next) {next = Add(sum, x) y = Neg(next)}"
    )
    session = olc.InferenceSession(path, state={"sum": "next"})
    with pytest.raises(olc.InvalidArgument, match="keep_state"):
        session.reset_state()
    with pytest.raises(olc.InvalidArgument, match='no dimension "M"'):
        session.keep_state({"M": 2})
    session.keep_state()
    assert [session.run(None, {"x": [1, n]})[0].tolist() for n in [2, 3]] == [[-1, -2], [-2, -5]]
    with pytest.raises(olc.InvalidArgument, match="the session keeps it"):
        session.run(None, {"x": [1, 1], "sum": [0, 0]})
    with pytest.raises(olc.InvalidArgument, match="no state"):
        olc.InferenceSession(path).keep_state()


HEAD = "p = MatMul(h, w) t = Tanh(p) logits = Add(t, h)"


@pytest.mark.parametrize(
    "nodes",
    [
        HEAD,
        "p = MatMul(h, w) logits = Softmax<axis = 1>(p)",
        "p = MatMul(h, w) s = ReduceSum(p) logits = Add(p, s)",
        f"""logits = If(flag) <then_branch = a () => (float[B, S, 2] one) {{one = MatMul(h, w)}},
            else_branch = b () => (float[B, S, 2] two) {{{HEAD.replace("logits", "two")}}}>""",
    ],
    ids=["head", "across-tokens", "read-twice", "branches"],
)
def test_logits_for_the_last_token(model: Model, nodes: str) -> None:
    path = model(f"""(float[B, S, 2] x, bool flag) => (float[B, S, 2] h, float[B, S, 2] logits)
        <float[2, 2] w = {{1, -2, 0.5, 3}}> {{h = Sin(x) {nodes}}}""")
    x = np.random.default_rng(0).standard_normal((2, 7, 2), np.float32)
    session = olc.InferenceSession(path, last_token=True)
    assert session.get_outputs()[1].shape == ["B", 1, 2]
    for flag in map(np.array, [True, False]):
        h, logits = onnxruntime.InferenceSession(path).run(None, {"x": x, "flag": flag})
        found = session.run(None, {"x": x, "flag": flag})
        np.testing.assert_allclose(found[0], h, atol=1e-5)
        np.testing.assert_allclose(found[1], logits[:, -1:], atol=1e-5, strict=True)


def test_only_logits_have_a_last_token(dense: Path) -> None:
    with pytest.raises(olc.InvalidArgument, match='"y" has rank 2'):
        olc.InferenceSession(dense, last_token=True)
