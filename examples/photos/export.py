"""Writes resnet.onnx, which takes a normalised 224x224 image, and labels.txt to a folder."""

import sys
from pathlib import Path

import timm
import torch
from timm.data import ImageNetInfo


def main(folder: Path) -> None:
    network = timm.create_model("resnet18.a1_in1k", pretrained=True)
    plain = network.forward

    # The softmax goes into the model, so the C program needs none.
    def forward(pixels: torch.Tensor) -> torch.Tensor:
        return plain(pixels)[0].softmax(0)

    network.forward = forward
    torch.onnx.export(
        network.eval(),
        (torch.zeros(1, 3, 224, 224),),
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
