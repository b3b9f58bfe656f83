"""Image pipelines in place of models."""

import pickle
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pytest

import olc

FLIP = "version = 1\n[[inputs]]\nformat = 'rgb'\n[[stages]]\noperation = 'flip'\n"
IMAGE = np.arange(2 * 5 * 3, dtype=np.uint8).reshape(2, 5, 3)


@pytest.fixture
def pipeline(tmp_path: Path) -> Path:
    path = tmp_path / "p.toml"
    path.write_text(FLIP)
    return path


def test_a_session_runs_a_pipeline(pipeline: Path) -> None:
    session = olc.InferenceSession(pipeline)
    [image] = session.get_inputs()
    assert (image.name, image.type, image.shape) == (
        "image",
        "tensor(uint8)",
        ["height", "width", 3],
    )
    for each in session, pickle.loads(pickle.dumps(session)):
        np.testing.assert_array_equal(each.run(None, {"image": IMAGE})[0], IMAGE[:, ::-1])


def test_a_pipeline_compiles_to_a_library(pipeline: Path) -> None:
    library = pipeline.with_suffix(".so")
    olc.compile(pipeline, library)
    [flipped] = olc.InferenceSession(library).run(None, {"image": IMAGE})
    np.testing.assert_array_equal(flipped, IMAGE[:, ::-1])


def test_the_cache_notices_a_change_of_the_model_inside(
    pipeline: Path, model: Callable[[str], Path]
) -> None:
    stage = "type = 'float32'\n[[stages]]\noperation = 'model'\nfile = 'model.onnx'\n"
    pipeline.write_text(FLIP + stage)
    for operator, expected in [("ReduceMax", 29), ("ReduceMin", 0)]:
        model(f"(float[1, 3, h, w] x) => (float y) {{y = {operator}<keepdims = 0>(x)}}")
        assert olc.InferenceSession(pipeline).run(None, {"image": IMAGE})[0] == expected


def test_an_error_points_into_the_file(pipeline: Path) -> None:
    pipeline.write_text(FLIP + "directon = 'both'\n")
    with pytest.raises(olc.Error, match=r"(?s)p\.toml:6:1.*did you mean \"direction\""):
        olc.InferenceSession(pipeline)
