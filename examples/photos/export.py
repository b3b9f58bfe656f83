"""Writes resnet.onnx, which takes the bytes of a 224x224 RGB image, and labels.txt to a folder."""

import sys
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo


def main(folder: Path) -> None:
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    mean, deviation = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    plain = network.forward

    # Scaling and softmax go into the model, where olc fuses them, so the C program needs neither.
    def forward(pixels: torch.Tensor) -> torch.Tensor:
        scaled = (pixels.float() / 255 - mean) / deviation
        return plain(scaled.permute(2, 0, 1).unsqueeze(0))[0].softmax(0)

    network.forward = forward
    torch.onnx.export(
        network.eval(),
        (torch.zeros(224, 224, 3, dtype=torch.uint8),),
        folder / "resnet.onnx",
        input_names=["pixels"],
        output_names=["probabilities"],
        dynamo=True,
        verbose=False,
    )
    classes = ImageNetInfo()
    names = (classes.index_to_description(i).split(",")[0] for i in range(classes.num_classes()))
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
