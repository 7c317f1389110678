"""How hashfold and each of its peers are installed and made to do a job."""

import json
import shlex
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from inputs import COMPRESSORS, Compressed
from job import Job
from recipes import AWK_RECIPES, COREUTILS_RECIPES
from workspace import BENCH, CARGO_ROOT, OUTPUT, PROGRAMS, TEMP, VENV, Workspace, cores, memory_mib

AMPLE_MIB = min(16_000, memory_mib() * 3 // 4)


@dataclass(frozen=True)
class Invocation:
    """A command that leaves its result at the path OUTPUT."""

    argv: Sequence[str]
    piped_file: str | None = None
    # The job leaves the order of lines open.
    unordered: bool = False
    # Turns the output into hashfold's layout, after the clock has stopped.
    layout_filter: str | None = None
    # For a database, a command that checks it and prints how many statements it has.
    statement_counter: Sequence[str] | None = None
    # A command that fails unless the output is right, and prints how many lines it has.
    auditor: Sequence[str] | None = None
    # Words of the error with which the command must fail.
    refusal: str | None = None
    gauges_disk: bool = False
    # The same job with its output thrown away, which shows the serial time beyond writing it.
    discarding_argv: Sequence[str] | None = None
    # A command that merely reads the input, which no job can beat by much.
    reading_argv: Sequence[str] | None = None

    def __str__(self) -> str:
        return (f"cat {self.piped_file} | " if self.piped_file else "") + shlex.join(self.argv)


def shell(script: str) -> list[str]:
    return ["bash", "-o", "pipefail", "-c", f"{script} > {OUTPUT}"]


def repeated(command: str, job: Job) -> list[str]:
    return ["bash", "-e", "-c", f"for _ in $(seq {job.repeats}); do {command} > {OUTPUT}; done"]


def gnu_sort(job: Job) -> str:
    return f"sort -S {job.budget_mib or AMPLE_MIB}M --parallel={cores()}"


def recipe(script: str, job: Job, files: Sequence[str]) -> list[str]:
    functions = f'ordering() {{ {gnu_sort(job)} "$@"; }}; recipe() {{ {script}; }}'
    return shell(f"{functions}; recipe {' '.join(files)}")


def texts(job: Job, files: Sequence[str]) -> list[str]:
    """Words with which bash reads each of the files as text."""
    return [
        f"<({source.program} -dc < {file})" if isinstance(source, Compressed) else file
        for source, file in zip(job.inputs, files, strict=True)
    ]


def first_rows(ranking: str, job: Job) -> str:
    # 141 is the status of a sort that head has cut short.
    return f"{{ {ranking} || test $? = 141; }} | head -n {job.top_rows or 10}"


def install_python_package(workspace: Workspace, package: str, version: str) -> None:
    if not (workspace.root / VENV).exists():
        workspace.run(sys.executable, "-m", "venv", VENV)
    pip = [f"{VENV}/bin/python", "-m", "pip", "--quiet", "--disable-pip-version-check"]
    workspace.run(*pip, "install", f"{package}=={version}")


class Contender(ABC):
    name: str

    @abstractmethod
    def prepare(self, workspace: Workspace) -> str:
        """Install the program if it is missing, and return its version."""

    @abstractmethod
    def invocation(self, job: Job, files: Sequence[str]) -> Invocation: ...

    def own_figures(self, stdout: str, stderr: str) -> dict[str, float]:
        """What the program reports about a run. A figure `job_seconds` replaces the wall time."""
        return {}


class Hashfold(Contender):
    name = "hashfold"

    def prepare(self, workspace: Workspace) -> str:
        return workspace.run(self.name, "--version").split()[1]

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        argv = [self.name, *job.arguments(), "--stats", "-T", TEMP]
        if job.repeats > 1:
            return Invocation(repeated(shlex.join([self.name, *job.arguments(), *files]), job))
        if job.packed:
            packed = f"{OUTPUT}.{job.packed}"
            script = f"{shlex.join([*argv, '-o', packed, *files])} && mv {packed} {OUTPUT}"
            return Invocation(
                ["bash", "-c", script], layout_filter=f"{COMPRESSORS[job.packed]} -dc"
            )
        if job.piped:
            return Invocation([*argv, "-o", OUTPUT, "-", *files[1:]], piped_file=files[0])
        return Invocation([*argv, "-o", OUTPUT, *files])

    def own_figures(self, stdout: str, stderr: str) -> dict[str, float]:
        stats = json.loads(stderr.splitlines()[-1]) if stderr else {}
        return {name: value for name, value in stats.items() if isinstance(value, int | float)}


@dataclass(frozen=True)
class SqlEngine(Contender):
    name: str
    package: str
    version: str

    def prepare(self, workspace: Workspace) -> str:
        install_python_package(workspace, self.package, self.version)
        workspace.add_program(BENCH / "sql_peer.py", "sql_peer.py")
        is_wrapper = self.package != self.name.lower()
        return f"({self.package} {self.version})" if is_wrapper else self.version

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        script = [f"{VENV}/bin/python", f"{PROGRAMS}/sql_peer.py", self.name.lower()]
        argv = [*script, job.query or job.command, str(job.budget_mib or AMPLE_MIB), OUTPUT, *files]
        if job.top_rows:
            argv += ["--rows", str(job.top_rows)]
        is_unordered = job.command in ("intersect", "join", "uniq")
        return Invocation([*argv, *(job.key or ())], unordered=is_unordered)

    def own_figures(self, stdout: str, stderr: str) -> dict[str, float]:
        return {"job_seconds": float(stdout.splitlines()[-1])}


@dataclass(frozen=True)
class Crate(Contender):
    """A tool from crates.io that removes repeated lines and keeps their order."""

    name: str
    version: str
    uniq_command: str

    def prepare(self, workspace: Workspace) -> str:
        root = workspace.root / CARGO_ROOT
        crate = f"{self.name}@{self.version}"
        if f"{self.name} v{self.version}:" not in workspace.run(
            "cargo", "install", "--list", "--root", root
        ):
            workspace.run("cargo", "install", "--quiet", "--locked", "--root", root, crate)
        return self.version

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        return Invocation(shell(f"{CARGO_ROOT}/bin/{self.uniq_command} {' '.join(files)}"))


class Zet(Crate):
    """Also does the set operations, in the order of the first file."""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        if job.command == "uniq":
            return super().invocation(job, files)
        return Invocation(shell(f"{CARGO_ROOT}/bin/zet {job.command} {' '.join(files)}"))


class Coreutils(Contender):
    name = "coreutils"

    def prepare(self, workspace: Workspace) -> str:
        workspace.add_program(BENCH / "print_keys.py", "print_keys.py")
        return workspace.run("sort", "--version").splitlines()[0].split()[-1]

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        if job.query:
            argv = recipe(COREUTILS_RECIPES[job.query], job, files)
            return Invocation(argv, unordered=job.command == "join")
        sort = gnu_sort(job)
        if job.command == "intersect":
            first, second = files
            script = f"{sort} -u {first} > {TEMP}/a && {sort} -u {second} | comm -12 {TEMP}/a -"
            return Invocation(shell(script), unordered=True)

        names, source = " ".join(files), job.inputs[0]
        if job.repeats > 1:
            return Invocation(repeated(f"sort {names}", job))
        if "--ignore-case" in job.flags:
            lowered = f"python3 {PROGRAMS}/print_keys.py --ignore-case"
            by_key = rf"{lowered} lines {names} | {sort} -s -t '\0' -k1,1 | cut -d '' -f2"
            in_key_order = by_key if job.command == "sort" else f"{lowered} keys {names} | {sort}"
        elif job.key:
            in_key_order = (
                f"python3 {PROGRAMS}/print_keys.py {shlex.join(job.key)} {names} | {sort}"
            )
        elif isinstance(source, Compressed):
            in_key_order = f"cat {names} | {source.program} -dc | {sort}"
        else:
            in_key_order = f"{sort} {names}"
        if job.command == "sort":
            return Invocation(shell(in_key_order))

        # A stable sort leaves equal counts in key order.
        rank = f"{sort} -s -k1,1nr"
        counting = {
            "count": f"uniq -c | {rank}",
            "dups": f"uniq -cd | {rank}",
            "top": f"uniq -c | {first_rows(rank, job)}",
        }[job.command]
        script = f"{in_key_order} | {counting}"
        return Invocation(shell(script), layout_filter=r"sed 's/^ *//; s/ /\t/'")


class Awk(Contender):
    """The usual recipes for the commonest values of a field, and for jobs that keep input order."""

    name = "awk"

    def prepare(self, workspace: Workspace) -> str:
        return "(system)"

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        if job.query:
            return Invocation(recipe(AWK_RECIPES[job.query], job, files))
        if job.command == "top":
            assert job.key and job.key.option == "--field"
            program = f'{{ n[${job.key.name}]++ }} END {{ for (k in n) print n[k] "\\t" k }}'
            ranking = first_rows(f"sort -S {AMPLE_MIB}M --parallel={cores()} -k1,1nr -k2", job)
            return Invocation(shell(f"awk '{program}' {' '.join(files)} | {ranking}"))
        names = " ".join(texts(job, files))
        if job.command == "uniq" and "last" in job.flags:
            return Invocation(shell(f"cat {names} | tac | awk '!seen[$0]++' | tac"))
        if job.command == "uniq":
            return Invocation(shell(f"cat {names} | awk '!seen[$0]++'"))
        # A line's count goes up once for each later file, for as long as all of them have it.
        wanted = {"intersect": "having[$0] == others", "diff": "!($0 in having)"}[job.command]
        counted = {"intersect": "having[$0] == others - 1", "diff": "1"}[job.command]
        program = (
            f"!last {{ others += FNR == 1; if ({counted}) having[$0]++; next }}"
            f" {wanted} && !seen[$0]++"
        )
        return Invocation(
            shell(f"""both() {{ awk '{program}' "${{@:2}}" last=1 "$1"; }}; both {names}""")
        )


HASHFOLD = Hashfold()
CLICKHOUSE = SqlEngine("ClickHouse", "chdb", "4.6.0")
DUCKDB = SqlEngine("DuckDB", "duckdb", "2.0.1")
POLARS = SqlEngine("Polars", "polars", "2.2.0")
ZET = Zet("zet", "2.0.1", "zet union")
HUNIQ = Crate("huniq", "2.7.0", "huniq <")
RUNIQ = Crate("runiq", "2.1.0", "runiq --filter quick")
HIST = Crate("hist-rs", "0.1.8", "hist --unique")
COREUTILS = Coreutils()
AWK = Awk()

PEERS = (CLICKHOUSE, DUCKDB, POLARS, ZET, HUNIQ, RUNIQ, HIST, COREUTILS, AWK)


def referee(job: Job, allowed: Sequence[Contender]) -> Contender:
    """A quick peer whose output has hashfold's order, or else one that needs no installing."""
    keeps_input_order = job.command in ("uniq", "intersect", "diff")
    quick, standard = (ZET, AWK) if keeps_input_order else (CLICKHOUSE, COREUTILS)
    return quick if quick in allowed else standard
