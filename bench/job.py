"""A piece of work, described apart from the program that does it."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from inputs import Input


class Key(NamedTuple):
    """The part of each record that counts, as hashfold's option and its value."""

    option: Literal["--field", "--column", "--json", "--regex"]
    name: str


@dataclass(frozen=True)
class Job:
    command: str
    inputs: tuple[Input, ...]
    budget_mib: int | None = None  # None is ample memory.
    top_rows: int | None = None  # None is the command's default.
    key: Key | None = None  # None is the whole line.
    threads: int | None = None  # None is all cores.
    flags: tuple[str, ...] = ()
    piped: bool = False  # The first input arrives through a pipe.
    cold: bool = False  # The inputs are not in the page cache.
    packed: str | None = None  # The suffix of a compressed output.
    repeats: int = 1  # For a job too short to be timed alone.
    query: str | None = None  # Names the peers' recipes for a job on `orders`.
    staged: bool = False  # The job runs as a cluster's stages.

    def uncapped(self) -> Self:
        return replace(self, budget_mib=None, threads=None, piped=False, packed=None)

    def arguments(self) -> list[str]:
        """hashfold's command and options, without any file names."""
        words = [self.command, *(self.key or ()), *self.flags]
        if self.top_rows is not None:
            words += ["-n", str(self.top_rows)]
        if self.budget_mib is not None:
            whole_gib = self.budget_mib % 1024 == 0
            size = f"{self.budget_mib // 1024}G" if whole_gib else f"{self.budget_mib}M"
            words += ["--memory", size]
        if self.threads is not None:
            words += ["-j", str(self.threads)]
        return words

    @property
    def label(self) -> str:
        files = Counter(source.label for source in self.inputs)
        names = [name if count == 1 else f"{count} × {name}" for name, count in files.items()]
        notes = ["(pipe)"] * self.piped + ["(cold)"] * self.cold + ["(stages)"] * self.staged
        notes += [f"(to .{self.packed})"] * bool(self.packed)
        notes += [f"({self.repeats} times)"] * (self.repeats > 1)
        return " ".join([*self.arguments(), *names, *notes])
