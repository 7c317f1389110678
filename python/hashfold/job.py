"""A planned job, whose stages Spark runs. The driver sees only their numbers and the manifest."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sysconfig
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hashfold import executor
from hashfold.monitor import logger, monitored

if TYPE_CHECKING:
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

# Plans a job, and cleans it at a line or at the end of its standard input. That pipe ends however
# the driver dies, so no signal leaves the folders behind, and a library needs no handlers.
PLAN_AND_CLEAN = """
trap '' HUP INT TERM
binary=$1 work=$2
shift 2
"$binary" stage plan --work="$work" "$@" </dev/null || exit
exec >/dev/null
read -r _
exec "$binary" stage clean --work="$work"
"""
URL_START = re.compile("[A-Za-z][A-Za-z0-9+.-]*:/")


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
    raise HashfoldError("the command hashfold is missing; run `pip install .` in its repository")


def failure(stderr: str, status: int) -> HashfoldError:
    return HashfoldError(stderr.strip().removeprefix("hashfold: "), 2 if status == 2 else 1)


def task_failure(error: Exception) -> str | None:
    found = re.search(f"RuntimeError: {executor.FAILURE_MARK}(.*)", str(error))
    return found[1] if found else None


def cause_of(error: Exception) -> str:
    """What Spark says of a failure, without its stack."""
    lines = (line for line in str(error).splitlines()[:2] if not line.startswith("\tat "))
    text = re.sub(r"^An error occurred while calling \S+ : ", "", " ".join(lines))
    return text.rstrip(".")


@dataclass(frozen=True)
class Job:
    binary: str
    work: str
    stages: list[tuple[str, int]]

    def run(
        self, spark: "SparkSession", progress: Callable[[str], None] = lambda _: None
    ) -> Result:
        from py4j.protocol import Py4JError
        from pyspark import cloudpickle
        from pyspark.errors import PySparkException

        context, binary = spark.sparkContext, Path(self.binary).resolve()

        def run_stage(stage: str, tasks: int) -> list[str]:
            runner = executor.StageRunner(binary.name, self.work, stage)
            with (
                described(context, f"hashfold {stage}"),
                monitored(context, lambda done: progress(f"{stage}: {done} of {tasks} tasks")),
            ):
                return list(context.parallelize(range(tasks), tasks).map(runner).collect())

        cloudpickle.register_pickle_by_value(executor)
        try:
            context.addFile(binary.as_uri())
            for stage, tasks in self.stages:
                printed = run_stage(stage, tasks)
        except (Py4JError, PySparkException, ConnectionError) as error:
            raise HashfoldError(
                task_failure(error) or f"Spark failed: {cause_of(error)}"
            ) from error
        manifest = json.loads(printed[0])
        parts = [part["name"] for part in manifest["parts"]]
        return Result(parts, manifest["stats"], manifest["notices"])


@contextmanager
def described(context: "SparkContext", description: str) -> Iterator[None]:
    earlier = context.getLocalProperty("spark.job.description")
    context.setJobDescription(description)
    try:
        yield
    finally:
        context.setJobDescription(earlier or "")


def work_folder(output: str, layout: Layout) -> str:
    """A name that means the same in the executors' folders as in the driver's."""

    def absolute(name: str) -> str:
        return name if URL_START.match(name) else str(Path(name).absolute())

    if layout.work:
        return absolute(layout.work)
    if re.fullmatch("s3[an]?://[^/]*/*", output, re.IGNORECASE):
        raise HashfoldError(f"nothing lies beside the bucket {output}; name a folder in it", 2)
    return f"{absolute(output).rstrip('/')}.work-{secrets.token_hex(4)}"


@contextmanager
def planned(arguments: Sequence[str], output: str, layout: Layout) -> Iterator[Job]:
    """Plan a command that writes to `output`, and remove its work when it ends in any way."""
    binary, work = layout.binary or find_binary(), work_folder(output, layout)
    options = {"split-size": layout.split_size, "partitions": layout.partitions}
    flags = [f"--{name}={value}" for name, value in options.items() if value is not None]
    shell = subprocess.Popen(
        ["/bin/sh", "-c", PLAN_AND_CLEAN, "sh", binary, work, *flags, "--", *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
    )
    stages = []
    try:
        stages = [(stage, int(tasks)) for stage, tasks in map(str.split, shell.stdout or ())]
        if stages:
            yield Job(binary, work, stages)
    finally:
        _, stderr = shell.communicate("\n")
        if stages and stderr:
            # What cannot be removed does not undo a result.
            logger.warning("%s", failure(stderr, shell.returncode))
    if not stages:
        raise failure(stderr, shell.returncode)
