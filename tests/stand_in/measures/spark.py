"""LightGBM on Apache Spark, beside `predict_batch_udf` over ONNX Runtime."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness.case import Case

from .fresh import ROUNDS

MODELS = ["lightgbm"]
COPIES = 100
BATCH_ROWS = 10_000
LOOPBACK = "127.0.0.1"


def _cluster() -> Any:
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_HOSTNAME": LOOPBACK}
    os.environ |= {"PYSPARK_PYTHON": sys.executable}
    return (
        SparkSession.builder.master("local-cluster[2, 1, 2048]")
        .config("spark.executor.memory", "2g")
        .config("spark.driver.host", LOOPBACK)
        .config("spark.driver.bindAddress", LOOPBACK)
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .getOrCreate()
    )


def _with_onnxruntime(frame: Any, model: Path) -> Any:
    from pyspark.ml.functions import predict_batch_udf
    from pyspark.sql.functions import array
    from pyspark.sql.types import FloatType

    def load() -> Callable[[Any], Any]:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model, options)
        return lambda rows: session.run(None, {"X": rows.astype(np.float32)})[0][:, 0]

    predict = predict_batch_udf(
        load,
        return_type=FloatType(),
        batch_size=BATCH_ROWS,
        input_tensor_shapes=[[len(frame.columns)]],
    )
    return frame.withColumn("variable", predict(array(*frame.columns)))


def measure(models: Path) -> None:
    import pyarrow as pa
    from pyarrow import parquet
    from pyspark.sql import functions

    import olc

    case = Case(models / MODELS[0])
    rows = case.data_set(0).inputs["X"]
    table = pa.table({f"feature{n}": column for n, column in enumerate(rows.T)})
    with tempfile.TemporaryDirectory() as folder:
        os.mkdir(f"{folder}/rows")
        for part in range(4):
            parquet.write_table(
                pa.concat_tables([table] * (COPIES // 4)), f"{folder}/rows/{part}.parquet"
            )
        spark = _cluster()
        frame = spark.read.parquet(f"{folder}/rows")
        engines: dict[str, Callable[[], Any]] = {
            "`predict_batch_udf` over ONNX Runtime": lambda: _with_onnxruntime(frame, case.model),
            "`olc.spark.predict`": lambda: olc.spark.predict(frame, case.model),
        }
        samples = [
            np.array(score().limit(len(rows)).toPandas()["variable"]) for score in engines.values()
        ]
        np.testing.assert_allclose(samples[1], samples[0], rtol=1e-5, atol=1e-5)
        times: dict[str, list[float]] = {name: [] for name in engines}
        for _ in range(ROUNDS + 1):
            for name, score in engines.items():
                start = time.perf_counter()
                score().agg(functions.sum("variable")).collect()
                times[name].append(time.perf_counter() - start)
        spark.stop()
    print("| Engine | Time, s |\n|---|--:|")
    for name, seconds in times.items():
        print(f"| {name} | {statistics.median(seconds[1:]):.2f} |")
