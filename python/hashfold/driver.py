"""The Spark session of hashfold-spark, whose failures are each told in one line."""

import re
import tempfile
import threading
import time
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import IO, TYPE_CHECKING

from hashfold.console import Console, stderr_diverted
from hashfold.job import HashfoldError, Job, Result, cause_of

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

LOG_LEVEL = "spark.log.level"
# Some reasons reach only the log: a master's silence, and the launcher's refusals.
LOGGED_REASON = re.compile(r'(?:Reason: |^Error: |^Exception in thread "main" \S+ )(.*)', re.M)


def run_on_spark(job: Job, settings: dict[str, str], console: Console) -> tuple[Result, float]:
    """Start Spark, run the job and stop Spark. Returns also the job's own seconds."""
    outcome: Future[tuple[Result, float]] = Future()
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
        if LOG_LEVEL not in settings:
            stack.enter_context(stderr_diverted(log))
        stack.callback(console.progress, "")

        def work() -> None:
            try:
                spark = start(settings, log)
                stack.callback(stop, spark)
                began = time.monotonic()
                result = job.run(spark, console.progress)
                outcome.set_result((result, round(time.monotonic() - began, 3)))
            except BaseException as error:
                outcome.set_exception(error)

        # A signal is raised in the main thread, where it would break a call into the JVM in half.
        threading.Thread(target=work, daemon=True).start()
        return outcome.result()


def start(settings: dict[str, str], log: IO[str]) -> "SparkSession":
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.config("spark.ui.showConsoleProgress", "false")
    try:
        spark = builder.config(map=dict(settings)).getOrCreate()
    except Exception as error:
        log.seek(0)
        logged = LOGGED_REASON.search(log.read())
        cause = logged[1].rstrip(".") if logged else cause_of(error)
        remedy = f"check --master, --conf and Java, or add --conf {LOG_LEVEL}=INFO for its log"
        raise HashfoldError(f"Spark did not start: {cause}; {remedy}") from error
    # Under spark-submit the JVM's standard error is not ours to divert.
    spark.sparkContext.setLogLevel(settings.get(LOG_LEVEL, "OFF"))
    return spark


def stop(spark: "SparkSession") -> None:
    # A signal to the process group ends the JVM too.
    with suppress(Exception):
        spark.stop()
