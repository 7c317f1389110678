"""What runs on an executor. It is sent by value, so executors need not have this package."""

import os
import random
import signal
import subprocess
from dataclasses import dataclass

# The exit status of a task that needs an earlier one to be run again.
REDO = 3
MOST_REDOS_OF_ONE_TASK = 2
FAILURE_MARK = "a task failed: "


@dataclass(frozen=True)
class StageRunner:
    binary_name: str
    work: str
    stage: str

    def __call__(self, task: int) -> str:
        from pyspark import SparkFiles, TaskContext

        context = TaskContext.get()
        threads = max(1, int(context.cpus())) if context else 1
        # Spark sets this for each worker, from spark.local.dir or from YARN's LOCAL_DIRS.
        temp_dir = random.choice(os.environ["SPARK_LOCAL_DIRS"].split(","))
        options = ["--work", self.work, "--threads", str(threads), "--temp-dir", temp_dir]
        return run_task(SparkFiles.get(self.binary_name), options, self.stage, str(task))


def run_task(binary: str, options: list[str], stage: str, task: str) -> str:
    """Run a task, and first any earlier ones whose results it finds lost. Returns its output."""
    redone: list[str] = []
    while True:
        done = run_tethered([binary, "stage", stage, "--task", task, *options])
        if done.returncode == 0:
            return done.stdout
        if done.returncode != REDO or redone.count(done.stdout) == MOST_REDOS_OF_ONE_TASK:
            problem = done.stderr.strip() or f"{stage} {task} {how_it_ended(done.returncode)}"
            raise RuntimeError(FAILURE_MARK + problem.removeprefix("hashfold: "))
        redone.append(done.stdout)
        earlier_stage, earlier_task = done.stdout.split()
        run_task(binary, options, earlier_stage, earlier_task)


def run_tethered(command: list[str]) -> subprocess.CompletedProcess[str]:
    """Spark stops a task by killing its worker. The pipe that this worker holds then ends."""
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as stdin, open(write_end, "wb"):
        return subprocess.run(
            [*command, "--end-with-stdin"],
            stdin=stdin,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )


def how_it_ended(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed; spark.executor.memoryOverhead must cover each task's --memory"
    return f"ended with status {status}"
