"""The contenders that run on a mini-cluster."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from contenders import HASHFOLD, Contender, Invocation, install_python_package
from job import Job
from workspace import BENCH, OUTPUT, PROGRAMS, REPOSITORY, VENV, Workspace

PYSPARK = "4.3.0"


@dataclass(frozen=True)
class OnSpark(Contender):
    name: str

    def prepare(self, workspace: Workspace) -> str:
        install_python_package(workspace, "pyspark", PYSPARK)
        scripts = workspace.root / PROGRAMS / "spark"
        shutil.copytree(REPOSITORY / "python/hashfold", scripts / "hashfold", dirs_exist_ok=True)
        shutil.copy(BENCH / "spark_peer.py", scripts)
        return HASHFOLD.prepare(workspace) if self.name == HASHFOLD.name else PYSPARK

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        script = [f"{VENV}/bin/python", f"{PROGRAMS}/spark/spark_peer.py"]
        return Invocation(
            [*script, self.name, OUTPUT, *files], layout_filter=f"cat {OUTPUT}/part-*"
        )

    def own_figures(self, stdout: str, stderr: str) -> dict[str, float]:
        figures: dict[str, float] = json.loads(stdout.splitlines()[-1])
        return figures


HASHFOLD_ON_SPARK = OnSpark(HASHFOLD.name)
SPARK_SQL = OnSpark("Spark-SQL")
