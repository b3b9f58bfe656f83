"""Language models with 4-bit weights, as onnxruntime-genai's builder writes them."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from harness.decoder import PAST
from harness.reference import run_onnxruntime
from harness.tensors import Tensors

from ..values import zeros
from .inputs import tokens
from .recipe import Models

RECIPES = Models()


PROMPT_TOKENS = 128


def decoder(source: Path, path: Path, prefill: bool) -> list[Tensors]:
    """The inputs are a prompt and the step after it. With `prefill`, the prompt is first."""
    from transformers import AutoConfig

    with tempfile.TemporaryDirectory() as cache:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-c", cache]
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "hf_token=false"]
        subprocess.run([*builder, "-i", str(source), "-o", str(path.parent), *options], check=True)
    ids = tokens(str(source), 1, PROMPT_TOKENS + 1)
    config = AutoConfig.from_pretrained(source)
    empty = zeros(1, config.num_key_value_heads, 0, config.head_dim)
    inputs = onnx.load(path, load_external_data=False).graph.input
    names = [value.name for value in inputs if value.name.startswith(PAST)]
    prompt = {"input_ids": ids[:, :-1], "attention_mask": np.ones_like(ids[:, :-1])}
    prompt |= dict.fromkeys(names, empty)
    [state] = run_onnxruntime(path, [prompt])
    step = {"input_ids": ids[:, -1:], "attention_mask": np.ones_like(ids)}
    step |= {name: state[name.replace(PAST, "present")] for name in names}
    return [prompt, step] if prefill else [step, prompt]


def smollm2_weights() -> Path:
    from huggingface_hub import snapshot_download

    return Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct"))


@RECIPES.add(norm=0.1)
def smollm2_prefill(path: Path) -> list[Tensors]:
    return decoder(smollm2_weights(), path, prefill=True)


@RECIPES.add(norm=0.1)
def smollm2_decode(path: Path) -> list[Tensors]:
    return decoder(smollm2_weights(), path, prefill=False)


@RECIPES.add(norm=5e-2)
def qwen3_decode(path: Path) -> list[Tensors]:
    """Qwen3-0.6B's architecture and sizes, with seeded weights."""
    import torch
    from transformers import AutoTokenizer, Qwen3Config, Qwen3ForCausalLM

    torch.manual_seed(0)
    config = Qwen3Config(
        hidden_size=1024, intermediate_size=3072, num_hidden_layers=28, num_attention_heads=16,
        num_key_value_heads=8, head_dim=128, vocab_size=151936, tie_word_embeddings=True,
        max_position_embeddings=4096, bos_token_id=1, eos_token_id=2,
    )  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        Qwen3ForCausalLM(config).save_pretrained(folder)
        AutoTokenizer.from_pretrained(smollm2_weights()).save_pretrained(folder)
        return decoder(Path(folder), path, prefill=False)
