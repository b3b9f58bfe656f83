"""The `apps` suite: networks for images of any size, and files from ONNX Runtime's quantisers.

The networks have seeded weights.
"""

from pathlib import Path
from typing import Any

import onnx

from harness.tensors import Tensors

from .models.inputs import photos
from .models.recipe import Models
from .models.sources import export, from_minilm

RECIPES = Models()


def open_image(network: Any, path: Path, *sizes: tuple[int, int]) -> list[Tensors]:
    """Leaves height and width open. Batch statistics are set to keep activations in range."""
    import torch
    from torch import nn

    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        network(torch.from_numpy(photos(2, 256, 256)))
    feeds = [{"x": photos(1, *size)} for size in sizes]
    export(network, feeds[0], path, False, dynamic_axes={"x": {2: "h", 3: "w"}}, opset_version=18)
    return feeds


@RECIPES.add(norm=1e-3)
def unet(path: Path) -> list[Tensors]:
    import torch
    from torch import nn

    def block(inputs: int, outputs: int) -> Any:
        layers = []
        for channels in inputs, outputs:
            convolution = nn.Conv2d(channels, outputs, 3, padding=1)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    torch.manual_seed(0)
    downs = [block(3, 16), block(16, 32), block(32, 64)]
    bottom = block(64, 128)
    ups = [
        nn.ModuleList([nn.ConvTranspose2d(128, 64, 2, 2), block(128, 64)]),
        nn.ModuleList([nn.ConvTranspose2d(64, 32, 4, 2, 1), block(64, 32)]),
        nn.ModuleList([nn.Upsample(scale_factor=2, mode="bilinear"), block(48, 16)]),
    ]
    head = nn.Conv2d(16, 3, 1)

    def forward(x: Any) -> Any:
        skips = []
        for down in downs:
            skips.append(down(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = bottom(x)
        for enlarge, merge in ups:
            x = merge(torch.cat([enlarge(x), skips.pop()], 1))
        return head(x)

    network = nn.ModuleList([*downs, bottom, *ups, head])
    network.forward = forward
    return open_image(network, path, (512, 512), (40, 72))


@RECIPES.add()
def upscaler(path: Path) -> list[Tensors]:
    import torch
    from torch import nn

    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 32, 5, padding=2),
        nn.PReLU(32),
        nn.Conv2d(32, 32, 3, padding=1),
        nn.PReLU(32),
        nn.Conv2d(32, 12, 3, padding=1),
        nn.PixelShuffle(2),
    )
    return open_image(network, path, (540, 960), (13, 29))


@RECIPES.add(norm=1e-3)
def resnet18d(path: Path) -> list[Tensors]:
    """RT-DETR's backbone, whose shortcuts pool with ceil_mode."""
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model("resnet18d", zero_init_last=False)
    return open_image(network, path, (480, 480), (97, 131))


@RECIPES.add(norm=0.25)
def minilm_fused_int8(path: Path) -> list[Tensors]:
    """Optimised and then quantised, which gives QAttention. As loose as `models/minilm_int8`."""
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    feeds = from_minilm(path)
    optimize_model(str(path), "bert", 12, 384, opt_level=0).save_model_to_file(str(path))
    quantize_dynamic(
        path, path, reduce_range=True, extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT}
    )
    return feeds


@RECIPES.add(norm=1e-3)
def minilm_bnb4(path: Path) -> list[Tensors]:
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    feeds = from_minilm(path)
    quantizer = MatMulBnb4Quantizer(onnx.load(path), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    onnx.save(quantizer.model.model, path)
    return feeds
