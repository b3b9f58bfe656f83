"""`olc.spark.predict`, on a cluster of real executors on this machine."""

import os
import shutil
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

import olc

Model = Callable[[str], Path]
pyspark = pytest.importorskip("pyspark", reason="needs pyspark")
pytestmark = [
    pytest.mark.skipif(not shutil.which("java"), reason="needs Java"),
    pytest.mark.filterwarnings("ignore"),
]
LOOPBACK = "127.0.0.1"


@pytest.fixture(scope="module")
def spark(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Any]:
    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", LOOPBACK)
        patch.setenv("SPARK_LOCAL_HOSTNAME", LOOPBACK)
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        # An executor that compiled anything would make this folder.
        patch.setenv("OLC_CACHE", str(folder / "cache"))
        patch.chdir(folder)
        session = (
            pyspark.sql.SparkSession.builder.master("local-cluster[2, 1, 1024]")
            .config("spark.driver.host", LOOPBACK)
            .config("spark.driver.bindAddress", LOOPBACK)
            .config("spark.ui.enabled", "false")
            .config("spark.sql.execution.arrow.maxRecordsPerBatch", "500")
            .getOrCreate()
        )
        yield session
        session.stop()
    assert not (folder / "cache").exists()


def test_outputs_are_further_columns(spark: Any, model: Model) -> None:
    from pyspark.ml.linalg import Vectors

    path = model("""(float[N, 2] features, string[N] town)
        => (int64[N] label, float[N, 2] y, seq(map(string, float)) p) {
        label = ai.onnx.ml.LabelEncoder<keys_strings = ["é"], values_int64s = [5]>(town)
        y = Neg(features)
        p = ai.onnx.ml.ZipMap<classlabels_strings = ["a", "b"]>(features)
    }""")
    rows = [("own", Vectors.dense(1, 2), "é"), (None, Vectors.sparse(2, {1: 3}), None)]
    frame = spark.createDataFrame(rows, ["Label", "features", "home.town"])
    columns = {"town": "home.town"}
    scored = olc.spark.predict(frame, path, columns=columns)
    assert scored.columns == [*frame.columns, "predicted_label", "y", "p_a", "p_b"]
    expected = [(5, [-1, -2], 1, 2), (-1, [0, -3], 0, 3)]
    assert scored.collect() == [own + new for own, new in zip(rows, expected, strict=True)]
    chosen = olc.spark.predict(frame, path, columns=columns, keep=[], outputs=["label"])
    assert [row.asDict() for row in chosen.collect()] == [{"label": 5}, {"label": -1}]
    with pytest.raises(olc.InvalidArgument, match='no column "town"'):
        olc.spark.predict(frame, path)
    with pytest.raises(olc.InvalidArgument, match='column "features" holds'):
        olc.spark.predict(frame, path, columns={"town": "features"})


def test_no_row_is_lost_with_an_executor(spark: Any, dense: Path, tmp_path: Path) -> None:
    rows, killed = 20_000, str(tmp_path / "killed")

    def kill_once(batches: Iterator[Any]) -> Iterator[Any]:
        """Kills this task's executor, after some of its rows have been scored."""
        for number, batch in enumerate(batches):
            if number == 2 and batch["id"][0].as_py() > rows / 2 and not os.path.exists(killed):
                process = os.getpid()
                while Path(f"/proc/{process}/comm").read_text() != "java\n":
                    process = int(
                        Path(f"/proc/{process}/stat").read_text().rsplit(")")[-1].split()[1]
                    )
                assert b"ExecutorBackend" in Path(f"/proc/{process}/cmdline").read_bytes()
                Path(killed).touch()
                os.kill(process, signal.SIGKILL)
            yield batch

    frame = spark.range(rows, numPartitions=8).selectExpr("id", "1.0 as one")
    scored = olc.spark.predict(frame, dense)
    dense.unlink()
    found = scored.mapInArrow(kill_once, scored.schema).collect()
    assert os.path.exists(killed)
    assert sorted((row.id, row.y) for row in found) == [
        (n, [n + 3, 2 * n + 4]) for n in range(rows)
    ]
