"""A planned job, whose stages Spark runs. The driver sees only their numbers and the manifest."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hashfold import executor

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


class HashfoldError(Exception):
    """A job failed. `status` is what the command exits with: 2 for wrong usage, or else 1."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Result:
    """The manifest of a finished job."""

    # The names of the files in the output's folder, in order. A database has none.
    parts: list[str]
    stats: dict[str, int]
    notices: list[str]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a job's tasks meet, and how many there are. What is None is chosen for the job."""

    work: str | None = None
    split_size: str | None = None
    partitions: int | None = None
    # The hashfold that executors run. By default that of this package.
    binary: str | None = None


def find_binary() -> str:
    folders = [sysconfig.get_path("scripts"), sysconfig.get_path("scripts", "posix_user")]
    if found := shutil.which("hashfold", path=os.pathsep.join([*folders, *os.get_exec_path()])):
        return found
    raise HashfoldError("the command hashfold is not installed; `pip install hashfold` has it")


def call(binary: str, *arguments: str) -> str:
    done = subprocess.run([binary, *arguments], capture_output=True, encoding="utf-8", check=False)
    if done.returncode:
        message = done.stderr.strip().removeprefix("hashfold: ")
        raise HashfoldError(message, 2 if done.returncode == 2 else 1)
    return done.stdout


@dataclass(frozen=True)
class Job:
    binary: str
    work: str
    stages: list[tuple[str, int]]

    def run(self, spark: "SparkSession") -> Result:
        from py4j.protocol import Py4JJavaError
        from pyspark import cloudpickle
        from pyspark.errors import PySparkException

        context, printed = spark.sparkContext, [""]
        cloudpickle.register_pickle_by_value(executor)
        context.addFile(Path(self.binary).resolve().as_uri())
        description = context.getLocalProperty("spark.job.description")
        try:
            for stage, tasks in self.stages:
                context.setJobDescription(f"hashfold {stage}")
                runner = executor.StageRunner(Path(self.binary).resolve().name, self.work, stage)
                printed = context.parallelize(range(tasks), tasks).map(runner).collect()
        except (Py4JJavaError, PySparkException) as error:
            ours = re.search(f"RuntimeError: {executor.FAILURE_MARK}(.*)", str(error))
            spark_own = " ".join(str(error).splitlines()[:2])
            raise HashfoldError(ours[1] if ours else f"Spark failed: {spark_own}") from error
        finally:
            context.setJobDescription(description or "")
        manifest = json.loads(printed[0])
        parts = [part["name"] for part in manifest["parts"]]
        return Result(parts, manifest["stats"], manifest["notices"])


@contextmanager
def planned(arguments: Sequence[str], output: str, layout: Layout) -> Iterator[Job]:
    """Plan a command that writes to `output`, and remove its work when it ends in any way."""
    binary = layout.binary or find_binary()
    work = layout.work or f"{output.rstrip('/')}.work-{secrets.token_hex(4)}"
    work = work if work.startswith("s3://") else os.path.abspath(work)
    options = {"work": work, "split-size": layout.split_size, "partitions": layout.partitions}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    stages = map(str.split, call(binary, "stage", "plan", *flags, "--", *arguments).splitlines())
    try:
        yield Job(binary, work, [(stage, int(tasks)) for stage, tasks in stages])
    finally:
        # It says itself what it cannot remove, and that does not undo a result.
        subprocess.run([binary, "stage", "clean", "--work", work], check=False)
