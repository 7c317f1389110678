"""hashfold's commands on a SparkSession. Options mean what those of the command do.

cluster = Cluster(spark, memory="2G")
cluster.top(["/data/a.csv", "/data/b.csv"], "/data/top", keys=Keys(column=["city"]))
"""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Literal

from hashfold.job import HashfoldError, Layout, Result, planned

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["Cluster", "HashfoldError", "Keys", "Result"]

Name = str | os.PathLike[str]
Format = Literal["tsv", "uniq", "jsonl", "csv"]


@dataclass(frozen=True, kw_only=True)
class Keys:
    """How records are read, and which part of each is its key."""

    field: str | None = None
    delimiter: str | None = None
    column: Sequence[str] = ()
    csv: bool = False
    no_header: bool = False
    header_line: int | None = None
    escape: str | None = None
    null: Sequence[str] = ()
    json: Sequence[str] = ()
    regex: str | None = None
    decimal_comma: bool = False
    where: Sequence[str] = ()
    grep: str | None = None
    vgrep: str | None = None
    ignore_case: bool = False
    trim: bool = False
    skip_empty: bool = False
    skip_bad: bool = False
    rejects: Name | None = None
    encoding: str | None = None
    raw: bool = False
    zero_terminated: bool = False
    # For count, top and dups alone.
    weight: str | None = None
    counted: bool = False
    # For intersect, diff and join alone.
    other_field: str | None = None
    other_column: Sequence[str] = ()
    other_json: Sequence[str] = ()
    other_regex: str | None = None
    other_line: bool = False


LINES = Keys()


@dataclass(frozen=True)
class Cluster(Layout):
    """Runs jobs. Inputs and outputs are paths that every executor sees, or URLs."""

    spark: "SparkSession"
    # The cap of each task, beside the executor's own memory. By default 512M.
    memory: str | None = None
    temp_dir: str | None = None

    def count(
        self,
        inputs: Sequence[Name],
        output: Name,
        *,
        keys: Keys = LINES,
        min_count: int = 0,
        order: Literal["count", "key"] = "count",
        format: Format = "tsv",
    ) -> Result:
        return self._lines(
            "count", inputs, output, keys, min_count=min_count, order=order, format=format
        )

    def top(
        self,
        inputs: Sequence[Name],
        output: Name,
        *,
        keys: Keys = LINES,
        rows: int = 10,
        least: bool = False,
        format: Format = "tsv",
    ) -> Result:
        return self._lines("top", inputs, output, keys, rows=rows, least=least, format=format)

    def dups(
        self,
        inputs: Sequence[Name],
        output: Name,
        *,
        keys: Keys = LINES,
        min_count: int = 2,
        locate: bool = False,
        format: Format = "tsv",
    ) -> Result:
        return self._lines(
            "dups", inputs, output, keys, min_count=min_count, locate=locate, format=format
        )

    def uniq(
        self,
        inputs: Sequence[Name],
        output: Name,
        *,
        keys: Keys = LINES,
        keep: str | None = None,
        once: bool = False,
    ) -> Result:
        """`keep` is "first", "last", "max:X" or "min:X"."""
        return self._lines("uniq", inputs, output, keys, keep=keep, once=once)

    def intersect(
        self, inputs: Sequence[Name], output: Name, *, keys: Keys = LINES, all: bool = False
    ) -> Result:
        return self._lines("intersect", inputs, output, keys, all=all)

    def diff(
        self, inputs: Sequence[Name], output: Name, *, keys: Keys = LINES, all: bool = False
    ) -> Result:
        return self._lines("diff", inputs, output, keys, all=all)

    def join(
        self,
        inputs: Sequence[Name],
        output: Name,
        *,
        keys: Keys = LINES,
        left: bool = False,
        add: Sequence[str] = (),
    ) -> Result:
        return self._lines("join", inputs, output, keys, left=left, add=add)

    def sort(
        self,
        inputs: Sequence[Name],
        output: Name,
        *,
        keys: Keys = LINES,
        unique: bool = False,
        reverse: bool = False,
        limit: int | None = None,
        gnu: Sequence[str] = (),
    ) -> Result:
        """`gnu` has flags of GNU sort, such as ["-t,", "-k2,2nr"]."""
        options = {"unique": unique, "reverse": reverse, "limit": limit}
        return self._lines("sort", inputs, output, keys, *gnu, **options)

    def tdbload(
        self,
        inputs: Sequence[Name],
        loc: Name,
        *,
        jena: str,
        syntax: Literal["ntriples", "nquads", "turtle", "trig"] | None = None,
        base: str | None = None,
        graph: str | None = None,
        strict: bool = False,
        lenient: bool = False,
        skip_bad: bool = False,
        rejects: Name | None = None,
    ) -> Result:
        options = {"jena": jena, "syntax": syntax, "base": base, "graph": graph, "rejects": rejects}
        switches = {"strict": strict, "lenient": lenient, "skip_bad": skip_bad}
        return self._run(["tdbload"], inputs, loc, {"loc": os.fspath(loc), **options, **switches})

    def _lines(
        self,
        command: str,
        inputs: Sequence[Name],
        output: Name,
        keys: Keys,
        *flags: str,
        **options: object,
    ) -> Result:
        options = {"output": os.fspath(output), **asdict(keys), **options}
        return self._run([command, *flags], inputs, output, options)

    def _run(
        self, words: list[str], inputs: Sequence[Name], output: Name, options: dict[str, object]
    ) -> Result:
        # A string is a sequence too, of names that nobody means.
        names = [inputs] if isinstance(inputs, str) else [os.fspath(name) for name in inputs]
        flags = as_flags({**options, "memory": self.memory, "temp_dir": self.temp_dir})
        with planned([*words, *flags, "--", *names], os.fspath(output), self) as job:
            return job.run(self.spark)


def as_flags(options: dict[str, object]) -> list[str]:
    flags = []
    for name, given in options.items():
        flag = "--" + name.replace("_", "-")
        for value in given if isinstance(given, list | tuple) else [given]:
            if value is not None and value is not False:
                text = os.fspath(value) if isinstance(value, os.PathLike) else value
                flags.append(flag if value is True else f"{flag}={text}")
    return flags
