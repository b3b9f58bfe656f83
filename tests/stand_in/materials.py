"""The models and inputs that the programs work on. What is slow to make is kept in a folder."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(os.environ.get("OLC_STAND_IN", Path(__file__).parents[2] / "target/stand-in"))
SAMPLE_RATE = 16_000
SENTENCES = [
    "The house is wonderful.",
    "A compiler turns a model into machine code before the program runs.",
    "The quick brown fox jumps over the lazy dog, and then it runs back into the forest.",
    "Please call me tomorrow morning.",
]


def exported(repository: str, task: str) -> Path:
    """The folder of what Optimum exports for a model of Hugging Face."""
    folder = FOLDER / repository.split("/")[1]
    if not folder.exists():
        from optimum.exporters.onnx import main_export

        partial = folder.with_suffix(".partial")
        main_export(repository, partial, task=task, do_validation=False)
        partial.rename(folder)
    return folder


def whisper() -> Path:
    return exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")


def voice() -> str:
    """The path of a model of Piper, with its configuration beside it."""
    from huggingface_hub import hf_hub_download

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return str(hf_hub_download("rhasspy/piper-voices", name))


def speech() -> NDArray[np.float32]:
    """The sentences as Piper says them, with pauses between."""
    path = FOLDER / "speech.npy"
    if not path.exists():
        from piper import PiperVoice

        speaker = PiperVoice.load(voice())
        pause = np.zeros(speaker.config.sample_rate, np.float32)
        chunks = speaker.synthesize(" ".join(SENTENCES))
        sound = np.concatenate(
            [part for chunk in chunks for part in [chunk.audio_float_array, pause]]
        )
        times = np.arange(0, len(sound), speaker.config.sample_rate / SAMPLE_RATE)
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(path, np.interp(times, np.arange(len(sound)), sound).astype(np.float32))
    samples: NDArray[np.float32] = np.load(path)
    return samples


def babble(seconds: int = 30) -> NDArray[np.float32]:
    """Bursts of made-up vowels, which a detector takes for speech. They need no model."""
    time = np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    pitch = 120 + 25 * np.sin(2 * np.pi * 0.7 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / SAMPLE_RATE
    formants = [550 + 200 * np.sin(2 * np.pi * 3 * time), 1500 + 500 * np.sin(2 * np.pi * 2 * time)]
    sound = np.zeros_like(time)
    for harmonic in range(1, 25):
        gain = sum(1 / (1 + ((harmonic * pitch - formant) / 90) ** 2) for formant in formants)
        sound += gain * np.sin(harmonic * phase) / harmonic
    syllables = np.abs(np.sin(2 * np.pi * 2 * time))
    return (0.5 * sound * syllables * (time % 5 < 3)).astype(np.float32)


def page() -> NDArray[np.uint8]:
    """A picture of the sentences."""
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (1100, 600), "white")
    for line, sentence in enumerate(2 * SENTENCES):
        font = ImageFont.load_default(20 + line % 3 * 3)
        ImageDraw.Draw(image).text((20, 30 + 65 * line), sentence, "black", font)
    return np.asarray(image)
