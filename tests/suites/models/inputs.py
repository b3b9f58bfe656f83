"""Pictures, sound and text for the models to work on."""

import numpy as np
from PIL import Image, ImageDraw

from harness.tensors import Array

from ..values import f32, i64

TEXT = "The compiler reads a model once, and the program that it writes runs a billion times. "
SAMPLE_RATE = 16000


def photos(batch: int, height: int, width: int) -> Array:
    from sklearn.datasets import load_sample_images

    images = load_sample_images().images
    sized = [Image.fromarray(images[i % 2]).resize((width, height)) for i in range(batch)]
    return f32(np.stack([np.asarray(image) for image in sized]).transpose(0, 3, 1, 2) / 64 - 1.8)


def printed_line(height: int, width: int) -> Array:
    image = Image.new("RGB", (width, height), "white")
    ImageDraw.Draw(image).text((4, 4), "Invoice 2041, total 318.50", "black", font_size=24)
    return f32(np.asarray(image).transpose(2, 0, 1)[None] / 127.5 - 1)


def chirp(samples: int) -> Array:
    time = np.arange(samples) / SAMPLE_RATE
    return f32(0.4 * np.sin(2 * np.pi * (180 + 90 * time) * time) * np.sin(9 * time + 1))


def tokens(tokenizer: str, batch: int, length: int) -> Array:
    from transformers import AutoTokenizer

    ids = AutoTokenizer.from_pretrained(tokenizer)(TEXT * 64, verbose=False)["input_ids"]
    return i64([ids[row : row + length] for row in range(batch)])
