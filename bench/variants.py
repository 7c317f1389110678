"""Other ways to run hashfold itself."""

import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import replace

from contenders import Contender, Hashfold, Invocation, shell
from inputs import Compressed
from job import Job
from workspace import OUTPUT, PROGRAMS, REPOSITORY, TEMP, Workspace


class Audited(Hashfold):
    """hashfold on a job too large for its peers, so that `audit.rs` checks the output."""

    def __init__(self, gauges_disk: bool = False) -> None:
        self.gauges_disk = gauges_disk

    def prepare(self, workspace: Workspace) -> str:
        workspace.compile("audit")
        return super().prepare(workspace)

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        plain = [f"<(zstd -dc {file})" if file.endswith(".zst") else file for file in files]
        auditor = ["bash", "-c", f"audit {job.command} {OUTPUT} {' '.join(plain)}"]
        return replace(
            super().invocation(job, files), auditor=auditor, gauges_disk=self.gauges_disk
        )


class Earlier(Audited):
    """hashfold as it was at a commit."""

    def __init__(self, commit: str) -> None:
        super().__init__()
        self.commit, self.name = commit, f"hashfold-{commit}"

    def prepare(self, workspace: Workspace) -> str:
        if not (workspace.root / PROGRAMS / self.name).exists():
            with tempfile.TemporaryDirectory(dir=workspace.root) as folder:
                source = subprocess.check_output(["git", "archive", self.commit], cwd=REPOSITORY)
                subprocess.run(["tar", "-x"], input=source, cwd=folder, check=True)
                subprocess.run(
                    ["cargo", "build", "-q", "--release", "--locked"], cwd=folder, check=True
                )
                workspace.add_program(
                    workspace.root / folder / "target/release/hashfold", self.name
                )
        super().prepare(workspace)
        return ""


class AlsoDiscarding(Hashfold):
    """hashfold, which also runs without writing, so that its serial time can be told from that."""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        writing = super().invocation(job, files)
        argv = ["/dev/null" if word == OUTPUT else word for word in writing.argv]
        return replace(writing, discarding_argv=argv)


class BesideWc(Hashfold):
    """hashfold, with `wc -l` timed on the same input."""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        return replace(super().invocation(job, files), reading_argv=["wc", "-l", *files])


class Charting(Hashfold):
    """hashfold with a chart so wide that no key is cut, from which the rows can be read back."""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        argv = ["env", "COLUMNS=240", *super().invocation(job, files).argv]
        rows = r"""perl -CS -pe 's/^ *([\d,]+) +\S+ .{30} /($1 =~ tr{,}{}dr) . "\t"/e'"""
        return Invocation(argv, layout_filter=rows)


class Behind(Contender):
    """hashfold on a pipe from its input's own program, which unpacks on all cores."""

    name = "piped"

    def prepare(self, workspace: Workspace) -> str:
        return ""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        source = job.inputs[0]
        assert isinstance(source, Compressed)
        command = shlex.join(["hashfold", *job.arguments(), "-T", TEMP])
        return Invocation(shell(f"{source.program} -dc < {files[0]} | {command}"))


class Refusing(Hashfold):
    """hashfold on a record that is too long for its budget."""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        return replace(super().invocation(job, files), refusal="needs --memory")

    def own_figures(self, stdout: str, stderr: str) -> dict[str, float]:
        return {}


AUDITED = Audited()
AUDITED_WITH_DISK = Audited(gauges_disk=True)
REFUSING = Refusing()
ALSO_DISCARDING = AlsoDiscarding()
BESIDE_WC = BesideWc()
CHARTING = Charting()
BEHIND = Behind()
RELEASED = Earlier("31db1c4")
