"""hashfold as a cluster's stages, with one task after another on this machine."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

from contenders import Contender, Hashfold, Invocation
from job import Job
from workspace import OUTPUT, TEMP, Workspace

WORK = f"{TEMP}/work"
PLAN = f"hashfold stage plan --work {WORK} --split-size 256M"
EVERY_TASK = (
    "while read -r stage tasks; do for ((task = 0; task < tasks; task++)); do "
    f"hashfold stage $stage --work {WORK} --task $task; done; done"
)


@dataclass(frozen=True)
class InStages(Contender):
    plain: Contender
    name = Hashfold.name

    def prepare(self, workspace: Workspace) -> str:
        return self.plain.prepare(workspace)

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        plain = self.plain.invocation(job, files)
        script = f"{PLAN} -- {shlex.join(plain.argv[1:])} | {EVERY_TASK}"
        argv = ["bash", "-e", "-o", "pipefail", "-c", script]
        return replace(plain, argv=argv, layout_filter=f"cat {OUTPUT}/part-*")

    def own_figures(self, stdout: str, stderr: str) -> dict[str, float]:
        """The last stage prints the manifest."""
        return {"shuffled_bytes": json.loads(stdout.splitlines()[-1])["stats"]["shuffled_bytes"]}
