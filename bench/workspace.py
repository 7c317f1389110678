"""The work folder, in which every benchmarked command runs."""

import glob
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

BENCH = Path(__file__).resolve().parent
REPOSITORY = BENCH.parent

# Relative to the work folder, so that recorded commands are the same on every machine.
INPUTS = "inputs"
OUTPUT = "output"
TEMP = "temp"
PROGRAMS = "bin"
CARGO_ROOT = "cargo"
VENV = "venv"


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        for folder in (INPUTS, TEMP, PROGRAMS):
            (self.root / folder).mkdir(parents=True, exist_ok=True)
        self.environment = {
            **os.environ,
            "LC_ALL": "C",
            "TMPDIR": str(self.root / TEMP),
            "PATH": os.pathsep.join([str(self.root / PROGRAMS), os.environ["PATH"]]),
        }

    def run(self, *command: str | Path) -> str:
        """Run an untimed command that must succeed, and return what it printed."""
        return subprocess.check_output(command, cwd=self.root, env=self.environment, text=True)

    def add_program(self, source: Path, name: str) -> None:
        """Take a copy, so that a rebuild cannot change the program halfway through a run."""
        shutil.copy(source, self.root / PROGRAMS / name)

    def compile(self, name: str) -> None:
        self.run("rustc", "--edition=2021", "-O", BENCH / f"{name}.rs", "-o", f"{PROGRAMS}/{name}")

    def expand(self, words: Sequence[str]) -> list[str]:
        """Replace each `FOLDER/*` by its files."""
        expanded: list[str] = []
        for word in words:
            is_pattern = word.endswith("/*")
            expanded += sorted(glob.glob(word, root_dir=self.root)) if is_pattern else [word]
        return expanded

    def clear_output(self) -> None:
        if (self.root / OUTPUT).is_dir():
            shutil.rmtree(self.root / OUTPUT)
        (self.root / OUTPUT).unlink(missing_ok=True)
        shutil.rmtree(self.root / TEMP)
        (self.root / TEMP).mkdir()


def cores() -> int:
    return len(os.sched_getaffinity(0))


def memory_mib() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
