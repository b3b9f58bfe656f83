"""Trains the example's forest, and writes iris.onnx beside this script.

    pip install scikit-learn skl2onnx
    python examples/iris/train.py

The data is scikit-learn's copy of R. A. Fisher's Iris data set: four lengths of 150 flowers.
"""

from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

# The flowers that main.c classifies.
FLOWERS = np.array([[5.0, 3.4, 1.5, 0.3], [6.0, 2.8, 4.9, 1.6], [6.9, 3.1, 5.8, 2.2]], np.float32)


def main() -> None:
    iris = load_iris()
    forest = RandomForestClassifier(16, max_depth=4, random_state=0)
    forest.fit(iris.data.astype(np.float32), iris.target_names[iris.target])
    model = to_onnx(forest, FLOWERS, name="iris")
    Path(__file__).with_name("iris.onnx").write_bytes(model.SerializeToString())

    for label, shares in zip(forest.predict(FLOWERS), forest.predict_proba(FLOWERS), strict=True):
        named = zip(forest.classes_, shares, strict=True)
        print(f"{label}:", *(f"{name} {share:.3f}" for name, share in named))


if __name__ == "__main__":
    main()
