"""A program for each library, as its own documentation would have it. None knows of olc.

Each sets its library up, and returns the work to time. That gives lists of text, numbers and arrays.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import materials
from .materials import SAMPLE_RATE, SENTENCES

Work = Callable[[], list[Any]]
MINILM = "Xenova/all-MiniLM-L6-v2"


def magika() -> Work:
    from magika import Magika

    model = Magika()
    root = Path(__file__).parents[2]
    # A file of a few bytes is nearly all padding, whose variance the model finds by cancellation.
    # ONNX Runtime is then further from the result in float64 than the tolerance allows.
    least_bytes = 64
    files = sorted(path for path in root.glob("examples/*/*") if path.is_file())
    files = [path for path in files if path.stat().st_size >= least_bytes]
    return lambda: [[str(each.output.label), each.score] for each in model.identify_paths(files)]


def fastembed() -> Work:
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(MINILM, PoolingType.MEAN, True, ModelSource(hf=MINILM), dim=384)
    model = TextEmbedding(MINILM, cache_dir=str(materials.FOLDER / "fastembed"))
    return lambda: list(model.embed(16 * SENTENCES))


def sentence_transformers() -> Work:
    from sentence_transformers import SentenceTransformer

    files = {"file_name": "onnx/model.onnx"}
    model = SentenceTransformer(MINILM, backend="onnx", model_kwargs=files, device="cpu")
    return lambda: [model.encode(16 * SENTENCES)]


def optimum_t5() -> Work:
    from optimum.onnxruntime import ORTModelForSeq2SeqLM
    from transformers import AutoTokenizer

    folder = materials.exported("google-t5/t5-small", "text2text-generation-with-past")
    model = ORTModelForSeq2SeqLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    prompts = [f"translate English to German: {sentence}" for sentence in SENTENCES]
    tokens = [tokenizer(prompt, return_tensors="pt") for prompt in prompts]
    return lambda: [
        tokenizer.decode(model.generate(**each, max_new_tokens=40)[0]) for each in tokens
    ]


def optimum_whisper() -> Work:
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    model = ORTModelForSpeechSeq2Seq.from_pretrained(materials.whisper())
    processor = AutoProcessor.from_pretrained(materials.whisper())
    features = processor(materials.speech(), sampling_rate=SAMPLE_RATE, return_tensors="pt")
    return lambda: list(processor.batch_decode(model.generate(**features, language="en")))


def onnx_asr() -> Work:
    from onnx_asr import load_model

    model = load_model("whisper", materials.whisper())
    speech = materials.speech()
    return lambda: [model.recognize(speech, language="en")]


def rapidocr() -> Work:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})
    page = materials.page()

    def work() -> list[Any]:
        found = engine(page)
        return [list(found.txts), found.boxes, np.array(found.scores)]

    return work


def silero_vad() -> Work:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model = load_silero_vad(onnx=True)
    speech = torch.from_numpy(materials.speech())
    return lambda: [[part["start"], part["end"]] for part in get_speech_timestamps(speech, model)]


def faster_whisper_vad() -> Work:
    from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model

    sound = materials.babble(32)
    options = VadOptions(min_silence_duration_ms=500)

    def work() -> list[Any]:
        parts = get_speech_timestamps(sound, options)
        return [get_vad_model()(sound), [[part["start"], part["end"]] for part in parts]]

    return work


def piper_tts() -> Work:
    from piper import PiperVoice, SynthesisConfig

    speaker = PiperVoice.load(materials.voice())
    # The two engines draw other random numbers.
    exact = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    text = " ".join(SENTENCES)
    return lambda: [chunk.audio_float_array for chunk in speaker.synthesize(text, exact)]


@dataclass(frozen=True)
class Program:
    start: Callable[[], Work]
    is_small: bool = False
    """Whether it needs neither PyTorch nor a model beyond its package."""


PROGRAMS = {
    "magika": Program(magika, is_small=True),
    "fastembed": Program(fastembed),
    "sentence-transformers": Program(sentence_transformers),
    "optimum-t5": Program(optimum_t5),
    "optimum-whisper": Program(optimum_whisper),
    "onnx-asr": Program(onnx_asr),
    "rapidocr": Program(rapidocr, is_small=True),
    "silero-vad": Program(silero_vad),
    "faster-whisper-vad": Program(faster_whisper_vad, is_small=True),
    "piper-tts": Program(piper_tts),
}
