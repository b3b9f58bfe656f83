"""Networks with 8-bit or 16-bit weights."""

import tempfile
from pathlib import Path

import onnx

from harness.tensors import Tensors

from .inputs import photos
from .recipe import Models
from .sources import from_minilm, from_timm

RECIPES = Models()


class Calibration:
    """The inputs from which ONNX Runtime's quantiser takes the ranges of the activations."""

    def __init__(self) -> None:
        self._feeds = ({"pixels": photo[None]} for photo in photos(2, 224, 224))

    def get_next(self) -> Tensors | None:
        return next(self._feeds, None)


@RECIPES.add(norm=5e-2)
def resnet50_int8(path: Path) -> list[Tensors]:
    from onnxruntime.quantization import QuantType, quantize_static

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "float.onnx")
        feeds = from_timm("resnet50.a1_in1k", source, dynamo=False)
        quantize_static(
            source, path, Calibration(), per_channel=True, activation_type=QuantType.QUInt8
        )
    return feeds


@RECIPES.add(norm=0.25)
def minilm_int8(path: Path) -> list[Tensors]:
    """One flipped rounding moves the output by 0.13. The exact tests are `edges/quant_*`."""
    return from_minilm(path, "onnx/model_quantized.onnx")


@RECIPES.add(norm=1e-2)
def minilm_fp16(path: Path) -> list[Tensors]:
    from onnxruntime.transformers.onnx_model import OnnxModel

    feeds = from_minilm(path)
    model = OnnxModel(onnx.load(path))
    model.convert_float_to_float16(keep_io_types=True)
    model.save_model_to_file(str(path))
    return feeds
