"""Count lines on a mini-cluster, with hashfold or Spark SQL, and print the job's figures."""

import json
import os
import sys
import time

from pyspark.sql import SparkSession, functions

from hashfold.spark import Cluster

EXECUTORS = len(os.sched_getaffinity(0))
EXECUTOR_MIB = 4096


def with_hashfold(spark: SparkSession, files: list[str], output: str) -> int:
    cluster = Cluster(spark, memory=f"{EXECUTOR_MIB}M")
    return cluster.count(files, output).stats["shuffled_bytes"]


def with_sql(spark: SparkSession, files: list[str], output: str) -> int:
    ranking = spark.read.text(files).groupBy("value").count()
    ranking = ranking.orderBy(functions.desc("count"), "value")
    ranking.select(functions.concat_ws("\t", "count", "value")).write.text(output)
    scheduler = spark.sparkContext._jsc.sc()
    scheduler.listenerBus().waitUntilEmpty()
    executors = scheduler.statusStore().executorList(False)
    return sum(executors.apply(index).totalShuffleWrite() for index in range(executors.size()))


def main(engine: str, output: str, *files: str) -> None:
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings: dict[str, bool | float | int | str | None] = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executor.memory": f"{EXECUTOR_MIB}m",
        "spark.local.dir": os.environ["TMPDIR"],
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.cores.max": EXECUTORS,
    }
    builder = SparkSession.builder.master(f"local-cluster[{EXECUTORS},1,{EXECUTOR_MIB}]")
    with builder.config(map=settings).getOrCreate() as spark:
        spark.sparkContext.setLogLevel("ERROR")
        # Start-up includes each executor's first query and first Python worker.
        spark.range(1000, numPartitions=2 * EXECUTORS).selectExpr("sum(id)").collect()
        spark.sparkContext.parallelize(range(8), 8).map(abs).collect()
        start = time.perf_counter()
        count = with_hashfold if engine == "hashfold" else with_sql
        shuffled = count(spark, [os.path.abspath(file) for file in files], os.path.abspath(output))
        seconds = time.perf_counter() - start
    print(json.dumps({"job_seconds": seconds, "shuffled_bytes": shuffled}))


if __name__ == "__main__":
    main(*sys.argv[1:])
