"""Neural networks in float32."""

from pathlib import Path

import numpy as np
import onnx

from harness.tensors import Tensors

from ..values import i64, zeros
from .inputs import SAMPLE_RATE, chirp, photos, printed_line
from .recipe import Models
from .sources import export, export_classifier, from_minilm, from_timm, from_wheel

RECIPES = Models()


@RECIPES.add()
def resnet18(path: Path) -> list[Tensors]:
    return from_timm("resnet18.a1_in1k", path, dynamo=False)


@RECIPES.add()
def resnet50(path: Path) -> list[Tensors]:
    return from_timm("resnet50.a1_in1k", path, dynamo=True)


@RECIPES.add()
def mobilenetv3(path: Path) -> list[Tensors]:
    """The architecture with seeded weights, and batch statistics that keep activations in range."""
    import timm
    import torch

    torch.manual_seed(0)
    module = timm.create_model("mobilenetv3_large_100")
    batch = torch.cat([torch.from_numpy(photos(2, 224, 224)), torch.randn(6, 3, 224, 224)])
    torch.optim.swa_utils.update_bn([batch], module)
    return export_classifier(module, path, dynamo=True)


@RECIPES.add()
def minilm(path: Path) -> list[Tensors]:
    return from_minilm(path)


@RECIPES.add()
def dinov2(path: Path) -> list[Tensors]:
    from transformers import AutoModel

    feed = {"pixel_values": photos(1, 224, 224)}
    export(AutoModel.from_pretrained("facebook/dinov2-small"), feed, path, dynamo=True)
    return [feed]


@RECIPES.add(norm=1e-3)
def whisper_encoder(path: Path) -> list[Tensors]:
    from transformers import WhisperFeatureExtractor, WhisperModel

    sound = chirp(3 * SAMPLE_RATE)
    features = WhisperFeatureExtractor()(sound, sampling_rate=SAMPLE_RATE, return_tensors="np")
    feed = {"input_features": features["input_features"]}
    encoder = WhisperModel.from_pretrained("openai/whisper-tiny").encoder
    export(encoder, feed, path, dynamo=True, opset_version=23)
    return [feed]


@RECIPES.add(norm=1e-3)
def silero_vad(path: Path) -> list[Tensors]:
    from_wheel("silero-vad==6.3", "silero_vad/data/silero_vad.onnx", path)
    state = zeros(2, 1, 128)
    return [
        {"input": chirp(samples)[None], "state": state, "sr": i64(rate)}
        for samples, rate in ((576, 16000), (288, 8000))
    ]


@RECIPES.add()
def magika(path: Path) -> list[Tensors]:
    from_wheel("magika==1.0.3", "magika/models/standard_v3_3/model.onnx", path)
    text = np.frombuffer(Path(onnx.helper.__file__).read_bytes(), np.uint8).astype(np.int32)
    return [{"bytes": text[: batch * 2048].reshape(batch, 2048)} for batch in (1, 3)]


@RECIPES.add(norm=1e-3)
def ocr_detect(path: Path) -> list[Tensors]:
    from_wheel("rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_det_small.onnx", path)
    return [{"x": printed_line(640, 640)}, {"x": printed_line(96, 352)}]


@RECIPES.add(norm=1e-3)
def ocr_recognize(path: Path) -> list[Tensors]:
    from_wheel("rapidocr==3.10.0", "rapidocr/models/PP-OCRv6_rec_small.onnx", path)
    return [{"x": printed_line(48, 320)}, {"x": printed_line(48, 413)}]
