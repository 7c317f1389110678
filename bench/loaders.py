"""The programs that load RDF into a database, and how what they made is checked."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from contenders import Contender, Hashfold, Invocation, install_python_package
from job import Job
from workspace import OUTPUT, PROGRAMS, REPOSITORY, TEMP, VENV, Workspace, cores

NEWEST_JENA = "6.2"


def prepare_jena(workspace: Workspace, release: str) -> None:
    for name, source in (("jena", "run"), ("Inspect.java", "Inspect.java")):
        link = workspace.root / PROGRAMS / name
        link.unlink(missing_ok=True)
        link.symlink_to(REPOSITORY / "scripts/jena" / source)
    workspace.run("jena", release, "tdb2.tdbloader", "--version")


def inspected(argv: Sequence[str], file: str) -> Invocation:
    inspect = ["jena", NEWEST_JENA, f"{PROGRAMS}/Inspect.java", OUTPUT, file]
    return Invocation(argv, statement_counter=inspect)


class Tdbload(Hashfold):
    def prepare(self, workspace: Workspace) -> str:
        prepare_jena(workspace, NEWEST_JENA)
        return super().prepare(workspace)

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        options = ["--jena", NEWEST_JENA, "--stats", "-T", TEMP, "--loc", OUTPUT]
        return inspected(["hashfold", *job.arguments(), *options, *files], files[0])


@dataclass(frozen=True)
class JenaLoader(Contender):
    release: str
    loader: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", f"Jena-{self.release}-{self.loader}")

    def prepare(self, workspace: Workspace) -> str:
        prepare_jena(workspace, self.release)
        return ""

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        (file,), jena = files, ["jena", self.release]
        if self.loader != "xloader":
            loader = ["tdb2.tdbloader", f"--loader={self.loader}", "--loc", OUTPUT]
            return inspected([*jena, *loader, file], file)
        # The steps that Jena's script tdb2.xloader takes for triples. It is in no jar.
        threads, tuples = ["--threads", str(cores())], [f"{TEMP}/triples.tmp", f"{TEMP}/quads.tmp"]
        steps = [
            ("BuildNodeTable", [*threads, file]),
            ("IngestData", ["--triples", tuples[0], "--quads", tuples[1], file]),
            *(
                ("BuildIndex", [*threads, "--index", name, *tuples])
                for name in ("SPO", "POS", "OSP")
            ),
        ]
        commands = (
            [*jena, f"tdb2.xloader.Cmdx{step}", "--loc", OUTPUT, "--tmpdir", TEMP, *arguments]
            for step, arguments in steps
        )
        return inspected(["bash", "-c", " && ".join(map(shlex.join, commands))], file)


class Oxigraph(Contender):
    name = "Oxigraph"
    version = "0.5.13"

    def prepare(self, workspace: Workspace) -> str:
        install_python_package(workspace, "pyoxigraph", self.version)
        return f"(pyoxigraph {self.version})"

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        python, store = (
            [f"{VENV}/bin/python", "-c"],
            f"import pyoxigraph as o; s = o.Store('{OUTPUT}')",
        )
        load = f"s.bulk_load(path='{files[0]}', format=o.RdfFormat.N_TRIPLES); s.flush()"
        count = [*python, f"{store}; print(len(s))"]
        return Invocation([*python, f"{store}; {load}"], statement_counter=count)


class DistinctLines(Contender):
    """Loads nothing, but counts the statements of a file that has each subject's together."""

    name = "awk"

    def prepare(self, workspace: Workspace) -> str:
        return "(system)"

    def invocation(self, job: Job, files: Sequence[str]) -> Invocation:
        program = '$1 != last { split("", seen); last = $1 } !seen[$0]++ { n++ } END { print n }'
        script = f"awk '{program}' {files[0]} > {OUTPUT}"
        return Invocation(["bash", "-c", script], statement_counter=["cat", OUTPUT])


TDBLOAD = Tdbload()
XLOADER = JenaLoader(NEWEST_JENA, "xloader")
LOADERS = (
    Oxigraph(),
    JenaLoader(NEWEST_JENA, "parallel"),
    JenaLoader(NEWEST_JENA, "phased"),
    XLOADER,
    JenaLoader("4.5", "parallel"),
)
DISTINCT_LINES = DistinctLines()
