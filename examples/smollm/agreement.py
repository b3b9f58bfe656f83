"""Feeds olc the tokens that ONNX Runtime picks greedily, and reports where olc picks another.

usage: agreement.py MODEL_FOLDER LIBRARY.so, where the library was compiled with --name smollm.
"""

import ctypes
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer

STEPS = 128
PROMPT = (
    "<|im_start|>user\nTell me a long story about a lighthouse keeper.<|im_end|>\n"
    "<|im_start|>assistant\n"
)
DTYPES = {1: "float32", 3: "int8", 6: "int32", 7: "int64", 10: "float16"}
GROW = 1

Array = NDArray[Any]


class Buffer(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("capacity", ctypes.c_size_t),
        ("needed", ctypes.c_size_t),
    ]


class Tensor(ctypes.Structure):
    _fields_ = [
        ("buffer", Buffer),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
    ]


def lend(array: Array) -> Tensor:
    code = next(code for code, name in DTYPES.items() if array.dtype == name)
    shape = (ctypes.c_int64 * 8)(*array.shape)
    return Tensor(Buffer(array.ctypes.data, array.nbytes), code, array.ndim, shape)


class Compiled:
    """A compiled decoder, with one full-length buffer for each past and its present."""

    def __init__(self, path: Path, sizes: dict[str, int]) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        self.library.smollm_describe.restype = ctypes.c_char_p
        self.library.smollm_message.restype = ctypes.c_char_p
        self.ports = json.loads(self.library.smollm_describe())
        self.pasts = {pair["output"]: pair["input"] for pair in self.ports["state"]}
        self.state: dict[str, Array] = {
            port["name"]: np.zeros([sizes.get(n, n) for n in port["shape"]], DTYPES[port["dtype"]])
            for port in self.ports["inputs"]
            if port["name"] in self.pasts.values()
        }
        self.workspace: Array = np.empty(0, np.uint8)

    def run(self, feed: dict[str, Array], logits: Array) -> None:
        given = feed | self.state
        taken = {name: self.state[past] for name, past in self.pasts.items()} | {"logits": logits}
        inputs, outputs = (
            (Tensor * len(ports))(*(lend(arrays[port["name"]]) for port in ports))
            for ports, arrays in [(self.ports["inputs"], given), (self.ports["outputs"], taken)]
        )
        while True:
            workspace = Buffer(self.workspace.ctypes.data, self.workspace.nbytes)
            status = self.library.smollm_run(inputs, outputs, ctypes.byref(workspace), None)
            if status != GROW or workspace.needed <= workspace.capacity:
                break
            self.workspace = np.empty(workspace.needed, np.uint8)
        if status:
            raise RuntimeError(self.library.smollm_message(status).decode())


def main(folder: Path, library: Path) -> None:
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    config = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]
    heads, width = config["num_key_value_heads"], config["head_size"]
    tokens = tokenizer.encode(PROMPT).ids
    sizes = {"batch_size": 1, "past_sequence_length": len(tokens) + STEPS, "kv_cache_dim": width}
    compiled = Compiled(library, sizes)
    peer = onnxruntime.InferenceSession(folder / "model.onnx")
    pasts = [port.name for port in peer.get_inputs() if port.name.startswith("past")]
    cache = [np.zeros((1, heads, 0, width), np.float32) for _ in pasts]

    total, same = 0, 0
    for step in range(STEPS):
        total += len(tokens)
        feed: dict[str, Array] = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.ones((1, total), np.int64),
        }
        expected, *cache = peer.run(None, feed | dict(zip(pasts, cache, strict=True)))
        got = np.empty_like(expected)
        compiled.run(feed, got)
        theirs, ours = expected[0, -1], got[0, -1]
        wanted, picked = int(theirs.argmax()), int(ours.argmax())
        if picked == wanted:
            same += 1
        else:
            print(
                f"step {step}: ONNX Runtime puts {tokenizer.decode([wanted])!r} ahead by "
                f"{theirs[wanted] - theirs[picked]:.3f}, olc {tokenizer.decode([picked])!r} by "
                f"{ours[picked] - ours[wanted]:.3f}"
            )
        tokens = [wanted]
    print(f"the same token in {same} of {STEPS} steps")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
