"""`olc.predict`, on the tables of pandas, Polars and Arrow."""

import decimal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import olc

Model = Callable[[str], Path]


def passing(model: Model, kind: str, shape: str = "N, 1") -> olc.InferenceSession:
    graph = f"({kind}[{shape}] x) => ({kind}[{shape}] y) {{y = Identity(x)}}"
    return olc.InferenceSession(model(graph))


def scored(session: olc.InferenceSession, data: Any, **options: Any) -> Any:
    table = olc.predict(session, pa.table(data), **options)
    table.validate(full=True)
    return table.to_pydict()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_pipeline_on_each_kind_of_table() -> None:
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "home town": random.choice(["Oslo", "Köln", "東京"], 500),
            "age": random.uniform(0, 9, 500),
        }
    )
    frame.loc[::7, "age"] = np.nan
    labels = np.where((frame["home town"] == "Köln") | (frame["age"] > 6), "yes", "no")
    steps = [("town", OneHotEncoder(), ["home town"]), ("age", SimpleImputer(), ["age"])]
    pipeline = make_pipeline(ColumnTransformer(steps), LogisticRegression()).fit(frame, labels)
    example = frame.astype({"age": "f4", "home town": object})[:1]
    session = olc.InferenceSession(to_onnx(pipeline, example).SerializeToString())

    frame = frame.assign(unused=[object()] * 500).set_axis(range(1000, 500, -1))
    table = pa.Table.from_pandas(frame.drop(columns="unused"), preserve_index=False)
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(90))
    kinds = [frame, frame.astype({"home town": "category"}), pl.from_arrow(table), table, stream]
    for given in [*kinds, table.to_batches()[0]]:
        result = olc.predict(session, given, block_rows=64)
        assert type(result) is type(given)
        found = pa.table(result).to_pydict()
        assert found["output_label"] == pipeline.predict(frame).tolist()
        shares = np.transpose([found["output_probability_no"], found["output_probability_yes"]])
        np.testing.assert_allclose(shares, pipeline.predict_proba(frame), atol=1e-5)
    assert olc.predict(session, frame).index.equals(frame.index)
    for empty in [frame[:0], table[:0], pl.from_arrow(table[:0])]:
        assert olc.predict(session, empty).shape == (0, 3)


def test_numbers_are_converted(model: Model) -> None:
    floats, integers = passing(model, "float"), passing(model, "int32", "N")
    for column in [[1.0, None], [1, None], [True, None], [decimal.Decimal(1), None]]:
        np.testing.assert_equal(scored(floats, {"x": column}), {"y": [1, np.nan]})
    assert scored(floats, {"x": [1e300]}) == {"y": [np.inf]}
    assert scored(integers, {"x": [2.0, -3.0]}) == {"y": [2, -3]}
    nullable = pd.DataFrame({"x": pd.array([1, None], "Int64")})
    np.testing.assert_equal(olc.predict(floats, nullable)["y"].tolist(), [1, np.nan])


def test_strings_are_converted(model: Model) -> None:
    session = passing(model, "string", "N, 2")
    kinds = [pa.string(), pa.large_string(), pa.string_view(), pa.binary()]
    for kind in [*kinds, pa.dictionary(pa.int8(), pa.string())]:
        columns = {"a": pa.array(["skipped", "é", None], kind)[1:], "b": ["", "long " * 9]}
        assert scored(session, columns) == {"y": [["é", ""], ["", "long " * 9]]}


def test_columns_that_libraries_hold_in_their_own_ways(model: Model) -> None:
    strings, floats = passing(model, "string"), passing(model, "float")
    for nothing in [[np.nan], pd.Categorical([None])]:
        assert olc.predict(strings, pd.DataFrame({"x": nothing}))["y"].tolist() == [""]
    categories = pl.DataFrame({"x": ["a", None]}, schema={"x": pl.Categorical})
    assert scored(strings, categories) == {"y": ["a", ""]}
    sparse = pd.DataFrame({"x": pd.arrays.SparseArray([0, 2.0], fill_value=0)})
    assert olc.predict(floats, sparse)["y"].tolist() == [0, 2]
    assert scored(passing(model, "bool"), {"x": [0, 1.0]}) == {"y": [False, True]}


def test_features_come_from_columns_or_lists(dense: Path) -> None:
    session = olc.InferenceSession(dense)
    expected = {"y": [[1, 2], [3, 4]]}
    assert scored(session, {"a": [1, 0], "b": [0.0, 1.0]}) == expected
    assert scored(session, {"id": [7, 8], "x": [[1, 0], [0, 1]]}) == expected
    assert (
        scored(session, {"b": [0, 1], "id": [7, 8], "a": [1, 0]}, columns={"x": ["a", "b"]})
        == expected
    )
    assert olc.predict(session, pd.DataFrame(np.eye(2))).to_dict("list") == {
        "y_0": [1, 3],
        "y_1": [2, 4],
    }
    indexed = pd.DataFrame({"a": [1, 0], "b": [0, 1]}, [9, 5]).iloc[[0, 1, 1]][:2]
    assert scored(session, pa.Table.from_pandas(indexed, preserve_index=True)) == expected
    with pytest.raises(olc.InvalidArgument, match='no column "x"'):
        scored(session, pa.Table.from_pandas(indexed[["a"]], preserve_index=True))


@pytest.mark.parametrize("rows", [3, (2, 3)])
def test_a_model_that_takes_so_many_rows(dense: Path, rows: Any) -> None:
    session = olc.InferenceSession(dense, dims={"rows": rows})
    found = scored(session, {"a": range(7), "b": [0] * 7})
    assert found == {"y": [[n, 2 * n] for n in range(7)]}


def test_rows_of_an_open_size(model: Model) -> None:
    session = passing(model, "int64", "N, M, 2")
    rows = [[[1, 2], [3, 4], [5, 6]]] * 2
    assert scored(session, {"x": rows}) == {"y": rows}


def test_a_stream_is_scored_as_it_is_read(model: Model) -> None:
    def batches() -> Any:
        yield pa.record_batch({"x": [1.0]})
        raise AssertionError("it was read too far")

    stream = pa.RecordBatchReader.from_batches(pa.schema({"x": pa.float64()}), batches())
    assert olc.predict(passing(model, "float"), stream).read_next_batch().to_pydict() == {"y": [1]}


@pytest.mark.parametrize(
    "kind, shape, columns, message",
    [
        ("float", "N, 1", {"z": [1]}, r"(?s)no column \"x\".*it has 'z'"),
        ("float", "N, 3", {"a": [1], "b": [2]}, 'no column "x"'),
        ("float", "N, 1", {"x": ["1"]}, 'column "x" holds .*string rather than float'),
        ("float", "N, 2", {"a": [1], "b": ["2"]}, 'column "b" holds'),
        ("string", "N, 1", {"x": [1]}, 'column "x" holds int64'),
        ("string", "N, 2", {"a": ["a"], "b": ["\0"]}, 'column "b" has a string with a NUL'),
        ("string", "N", {"x": [b"\xff"]}, 'column "x" has bytes that are not UTF-8'),
        ("int64", "N", {"x": [1, None]}, 'column "x" has nulls'),
        ("int64", "N", {"x": [1.5]}, 'column "x" does not fit int64'),
        ("bool", "N", {"x": [2]}, 'column "x" does not fit bool'),
        ("int8", "N", {"x": [300]}, 'column "x" does not fit int8'),
        ("float", "N, M", {"x": [[1], [1, 2]]}, 'column "x" has lists of 1 to 2'),
        ("float", "N, 1", {"x": [[1], None]}, 'column "x" has a null'),
        ("float", "N, 3", {"x": [[1, 2]]}, r"rows of shape \[3\].*\['x'\]"),
    ],
)
def test_a_bad_column_is_named(
    model: Model, kind: str, shape: str, columns: Any, message: str
) -> None:
    session = passing(model, kind, shape)
    for table in [pa.table(columns), pd.DataFrame(columns, dtype=object)]:
        with pytest.raises(olc.InvalidArgument, match=message):
            olc.predict(session, table)


def test_what_is_not_a_table_of_rows(model: Model) -> None:
    path = model("(float[N] x) => (float[1] total, float[N] y) {total = ReduceSum(x) y = Neg(x)}")
    session = olc.InferenceSession(path)
    assert scored(session, {"x": [1, 2]}, outputs=["y"]) == {"y": [-1, -2]}
    with pytest.raises(olc.InvalidArgument, match=r'"total" has shape \[1\] for 2 rows'):
        scored(session, {"x": [1, 2]})
    with pytest.raises(olc.InvalidArgument, match='column "x" cannot be converted'):
        olc.predict(session, pd.DataFrame({"x": [1, "a"]}))
    with pytest.raises(olc.InvalidArgument, match='several columns "x"|all stand for'):
        olc.predict(session, pd.DataFrame([[1, 2]], columns=["x", "x"]))
    with pytest.raises(TypeError, match="not ndarray"):
        olc.predict(session, np.ones(2))
    with pytest.raises(olc.InvalidArgument, match="olc.predict"):
        session.run(None, pd.DataFrame({"x": [1.0], "z": [1.0]}))
