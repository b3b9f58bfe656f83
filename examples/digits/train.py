"""Trains the example's classifier, and writes digits.onnx beside this script.

    pip install numpy onnx scikit-learn
    python examples/digits/train.py

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin and
C. Kaynak (UCI Machine Learning Repository): 1,797 images of 8x8 pixels from 0 to 16.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

DARKEST = 16
HIDDEN = 64
# Decay takes unused weights down to subnormal numbers, which many processors multiply slowly.
NEGLIGIBLE = 1e-20


def to_onnx(network: MLPClassifier) -> onnx.ModelProto:
    """The network as a model that takes raw pixels, and gives each digit's probability."""
    weights = {
        "darkest": np.array(DARKEST),
        "hidden.weight": network.coefs_[0],
        "hidden.bias": network.intercepts_[0],
        "output.weight": network.coefs_[1],
        "output.bias": network.intercepts_[1],
    }
    nodes = [
        helper.make_node("Div", ["pixels", "darkest"], ["scaled"], "scale"),
        helper.make_node("Gemm", ["scaled", "hidden.weight", "hidden.bias"], ["sums"], "hidden"),
        helper.make_node("Relu", ["sums"], ["features"], "relu"),
        helper.make_node(
            "Gemm", ["features", "output.weight", "output.bias"], ["logits"], "output"
        ),
        helper.make_node("Softmax", ["logits"], ["scores"], "softmax"),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(value.astype(np.float32), key) for key, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def main() -> None:
    images, labels = load_digits(return_X_y=True)
    train, test, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.2, stratify=labels, random_state=0
    )
    network = MLPClassifier((HIDDEN,), alpha=0.01, max_iter=1000, random_state=0)
    network.fit(train / DARKEST, train_labels)
    for layer in network.coefs_:
        layer[np.abs(layer) < NEGLIGIBLE] = 0
    model = to_onnx(network)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, Path(__file__).with_name("digits.onnx"))

    accuracy = network.score(test / DARKEST, test_labels)
    print(f"accuracy on {len(test)} held-out images: {accuracy:.1%}")
    scores = network.predict_proba(test[:1] / DARKEST)[0]
    print(f"the first is a {test_labels[0]}, and gets {scores[test_labels[0]]:.4f} for it:")
    print(test[0].reshape(8, 8).astype(int))


if __name__ == "__main__":
    main()
