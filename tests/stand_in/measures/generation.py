"""SmolLM2 with 4-bit weights, after a long prompt, beside onnxruntime-genai."""

import os
import statistics
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from .fresh import ROUNDS, in_new_process, megabytes

MODELS = ["smollm2_decode"]
PROMPT_TOKENS = 2000
NEW_TOKENS = 48
PROMPT = np.random.default_rng(0).integers(100, 40_000, PROMPT_TOKENS).tolist()

Step = Callable[[], object]
"""Gives the next token. The first step reads the prompt."""


@dataclass(frozen=True)
class Cost:
    prompt_ms: float
    token_ms: float
    peak_megabytes: float


def _olc(folder: Path) -> Step:
    import olc

    session = olc.InferenceSession(folder / "model.onnx", last_token=True)
    session.keep_state()
    tokens, seen = list(PROMPT), 0

    def step() -> None:
        nonlocal seen
        feed = {"input_ids": [tokens[seen:]], "attention_mask": np.ones((1, len(tokens)), np.int64)}
        seen = len(tokens)
        tokens.append(int(session.run(None, feed)[0].argmax()))

    return step


def _genai(folder: Path) -> Step:
    import onnxruntime_genai as genai

    config = genai.Config(str(folder))
    # By default it takes half of the CPUs, where olc takes all.
    threads = len(os.sched_getaffinity(0))
    config.overlay(
        f'{{"model": {{"decoder": {{"session_options": {{"intra_op_num_threads": {threads}}}}}}}}}'
    )
    model = genai.Model(config)
    settings = genai.GeneratorParams(model)
    length = PROMPT_TOKENS + NEW_TOKENS + 2
    settings.set_search_options(max_length=length, min_length=length, do_sample=False)
    generator = genai.Generator(model, settings)
    waiting = [PROMPT]

    def step() -> None:
        if waiting:
            generator.append_tokens(waiting.pop())
        generator.generate_next_token()

    return step


def _generate(start: Callable[[Path], Step], folder: Path) -> Cost:
    step, times = start(folder), []
    for _ in range(NEW_TOKENS + 1):
        before = time.perf_counter()
        step()
        times.append((time.perf_counter() - before) * 1e3)
    return Cost(times[0], statistics.mean(times[1:]), megabytes("VmHWM"))


def measure(models: Path) -> None:
    folder = models / MODELS[0]
    in_new_process(_generate, _olc, folder)
    engines = {"onnxruntime-genai": _genai, "olc": _olc}
    rounds = [
        {name: in_new_process(_generate, start, folder) for name, start in engines.items()}
        for _ in range(ROUNDS)
    ]
    print("| Engine | Prompt, ms | Each token, ms | Peak memory, MB |\n|---|--:|--:|--:|")
    for name in engines:
        costs = zip(*(astuple(each[name]) for each in rounds), strict=True)
        prompt, token, peak = map(statistics.median, costs)
        print(f"| {name} | {prompt:.0f} | {token:.1f} | {peak:.0f} |")
