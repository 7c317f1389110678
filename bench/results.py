"""Results, in the shape in which they are stored as JSON."""

import json
import statistics
from pathlib import Path
from typing import NotRequired, TypedDict


class Sample(TypedDict):
    seconds: float
    peak_rss_kib: int
    own_figures: dict[str, float]


class Digest(TypedDict):
    sha256: str | None  # None for a database, whose lines are its statements.
    lines: int


class Measurement(TypedDict):
    """The runs of one contender on one job: samples and a digest, or else a failure."""

    contender: str
    command: str
    input_bytes: int
    samples: list[Sample]
    unordered: bool
    digest: Digest | None
    failure: str | None
    database_mib: NotRequired[int]
    agreement: NotRequired["Verdict"]  # Where no peer is needed to check the output.


class Verdict(TypedDict):
    text: str
    met: bool | None  # None where the run cannot tell.


class CaseResult(TypedDict):
    job: str
    ours: Measurement
    peers: list[Measurement]
    agreement: Verdict
    targets: list[Verdict]


class SuiteResult(TypedDict):
    date: str
    machine: str
    versions: dict[str, str]
    cases: list[CaseResult]


Results = dict[str, SuiteResult]


def median_seconds(measurement: Measurement) -> float:
    return statistics.median(sample["seconds"] for sample in measurement["samples"])


def peak_rss_mib(measurement: Measurement) -> float:
    return max(sample["peak_rss_kib"] for sample in measurement["samples"]) / 1024


def fastest(measurements: list[Measurement]) -> Measurement | None:
    finished = [measurement for measurement in measurements if not measurement["failure"]]
    return min(finished, key=median_seconds, default=None)


def load(path: Path) -> Results:
    results: Results = json.loads(path.read_text()) if path.exists() else {}
    return results


def update(path: Path, new: Results) -> Results:
    """Store `new`, keeping the other suites in the file, and return them all."""
    results = load(path) | new
    write_json(path, results)
    return results


def write_json(path: Path, value: object) -> None:
    unfinished = path.with_suffix(".part")
    unfinished.write_text(json.dumps(value, indent=1) + "\n")
    unfinished.replace(path)
