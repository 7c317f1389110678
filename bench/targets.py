"""What hashfold's measurements are held against."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from job import Job
from results import Measurement, Verdict, fastest, median_seconds, peak_rss_mib

RESIDENT_WORDING = "resident size {}% of the budget"


@dataclass(frozen=True)
class Evidence:
    job: Job
    ours: Measurement
    peers: list[Measurement]
    all_peers_ran: bool
    ours_by_job: Mapping[Job, Measurement]

    def largest(self, figure: str) -> float:
        """The largest value in any run of a figure from `--stats`."""
        runs = (sample["own_figures"] for sample in self.ours["samples"])
        return max(run[figure] for run in runs if figure in run)


class Target(Protocol):
    def judge(self, evidence: Evidence) -> Verdict: ...


@dataclass(frozen=True)
class FasterThanPeers:
    factor: float | None = None  # None reports the ratio and demands nothing.
    among: str = ""  # How the names of the peers that count begin.

    def judge(self, evidence: Evidence) -> Verdict:
        best = fastest(
            [peer for peer in evidence.peers if peer["contender"].startswith(self.among)]
        )
        if best is None:
            return {"text": "no peer to compare with", "met": None}
        ratio = median_seconds(best) / median_seconds(evidence.ours)
        text = f"{ratio:.2f}× as fast as {best['contender']}"
        if self.factor is None:
            return {"text": text, "met": None}
        met = ratio >= self.factor if evidence.all_peers_ran else None
        return {"text": f"{text} (target ≥ {self.factor:g})", "met": met}


@dataclass(frozen=True)
class FasterOrNearWc:
    """Either far faster than the peers, or nearly as fast as merely reading the input."""

    factor: float
    wc_factor: float

    def judge(self, evidence: Evidence) -> Verdict:
        against_peers = FasterThanPeers(self.factor).judge(evidence)
        if against_peers["met"] is not False:
            return against_peers
        runs = (sample["own_figures"] for sample in evidence.ours["samples"])
        wc_seconds = statistics.median(run["reading_seconds"] for run in runs)
        ratio = median_seconds(evidence.ours) / wc_seconds
        text = f"{against_peers['text']}, or {ratio:.2f}× `wc -l` (target ≤ {self.wc_factor:g})"
        return {"text": text, "met": ratio <= self.wc_factor}


@dataclass(frozen=True)
class NoSlowerThan:
    """At most `factor` times our own time per byte on a job that comes earlier in the suite."""

    factor: float
    baseline: Job
    baseline_name: str = "the uncapped time"

    def judge(self, evidence: Evidence) -> Verdict:
        baseline = evidence.ours_by_job[self.baseline]
        if baseline["failure"]:
            return {"text": f"{self.baseline_name} is unknown", "met": None}
        ratio = seconds_per_byte(evidence.ours) / seconds_per_byte(baseline)
        text = f"{ratio:.2f}× {self.baseline_name} (target ≤ {self.factor:g})"
        return {"text": text, "met": ratio <= self.factor}


def seconds_per_byte(measurement: Measurement) -> float:
    return median_seconds(measurement) / measurement["input_bytes"]


class ResidentWithinBudget:
    def judge(self, evidence: Evidence) -> Verdict:
        assert evidence.job.budget_mib
        share = peak_rss_mib(evidence.ours) / evidence.job.budget_mib
        return {"text": RESIDENT_WORDING.format(round(100 * share)), "met": share <= 1}


class HeapWithinBudget:
    def judge(self, evidence: Evidence) -> Verdict:
        assert evidence.job.budget_mib
        heap_kib = evidence.largest("peak_heap_bytes") / 1024
        budget_kib = evidence.job.budget_mib * 1024
        text = f"heap {heap_kib:.0f} KiB (target ≤ {budget_kib})"
        return {"text": text, "met": heap_kib <= budget_kib}


@dataclass(frozen=True)
class SpillsAtMost:
    share_of_input: float

    def judge(self, evidence: Evidence) -> Verdict:
        share = evidence.largest("spilled_bytes") / evidence.ours["input_bytes"]
        text = f"spills {share:.1%} of the input (target ≤ {self.share_of_input:.0%})"
        return {"text": text, "met": share <= self.share_of_input}


@dataclass(frozen=True)
class UserTimeAgainst:
    """The time per byte that the processor spends in hashfold itself, against an earlier job's."""

    baseline: Job

    def judge(self, evidence: Evidence) -> Verdict:
        def per_byte(measurement: Measurement) -> float:
            return processor_seconds(measurement, "user") / measurement["input_bytes"]

        ratio = per_byte(evidence.ours) / per_byte(evidence.ours_by_job[self.baseline])
        return {"text": f"{ratio:.2f}× in user time", "met": None}


@dataclass(frozen=True)
class ProcessorTimeAtMost:
    """At most `factor` times an earlier job's user and system time, summed over all processes."""

    factor: float
    baseline: Job
    baseline_name: str = "the plain command's processor time"

    def judge(self, evidence: Evidence) -> Verdict:
        baseline = evidence.ours_by_job[self.baseline]
        if baseline["failure"]:
            return {"text": f"{self.baseline_name} is unknown", "met": None}
        modes = ("user", "system")
        ratio = processor_seconds(evidence.ours, *modes) / processor_seconds(baseline, *modes)
        text = f"{ratio:.2f}× {self.baseline_name} (target ≤ {self.factor:g})"
        return {"text": text, "met": ratio <= self.factor}


@dataclass(frozen=True)
class ProcessorTimeAgainstPeer:
    factor: float

    def judge(self, evidence: Evidence) -> Verdict:
        peer, modes = fastest(evidence.peers), ("user", "system")
        if peer is None:
            return {"text": "no peer to compare with", "met": None}
        ratio = processor_seconds(evidence.ours, *modes) / processor_seconds(peer, *modes)
        text = f"{ratio:.2f}× the processor time of {peer['contender']} (target ≤ {self.factor:g})"
        return {"text": text, "met": ratio <= self.factor}


@dataclass(frozen=True)
class WorkersAtLeast:
    count: int

    def judge(self, evidence: Evidence) -> Verdict:
        workers = evidence.largest("threads")
        return {
            "text": f"{workers:g} workers (target ≥ {self.count})",
            "met": workers >= self.count,
        }


@dataclass(frozen=True)
class SerialAtMost:
    """The serial time beyond writing the output and reading a pipe, as a share of the run."""

    share: float

    def judge(self, evidence: Evidence) -> Verdict:
        runs = (sample["own_figures"] for sample in evidence.ours["samples"])
        share = statistics.median(run["further_serial_seconds"] / run["seconds"] for run in runs)
        return {
            "text": f"{share:.1%} serial (target ≤ {self.share:.0%})",
            "met": share <= self.share,
        }


def processor_seconds(measurement: Measurement, *modes: str) -> float:
    """The median time spent in these modes, but at least the 0.01 s that GNU time can resolve."""
    runs = (sample["own_figures"] for sample in measurement["samples"])
    totals = (sum(run[f"{mode}_seconds"] for mode in modes) for run in runs)
    return max(statistics.median(totals), 0.01)


class ShareOfDisk:
    """How long the disk needs at its best for what it moved, against the run's time."""

    def judge(self, evidence: Evidence) -> Verdict:
        read, written = (evidence.largest(f"disk_{way}_bytes") for way in ("read", "written"))
        reading, writing = (evidence.largest(f"disk_{way}_speed") for way in ("read", "write"))
        share = (read / reading + written / writing) / median_seconds(evidence.ours)
        text = (
            f"the disk read {read / 1e9:.1f} GB and wrote {written / 1e9:.1f} GB, {share:.0%} of "
            f"its bandwidth ({reading / 1e9:.2f} and {writing / 1e9:.2f} GB/s)"
        )
        return {"text": text, "met": None}


@dataclass(frozen=True)
class DatabaseNoLargerThan:
    contender: str

    def judge(self, evidence: Evidence) -> Verdict:
        own = evidence.ours["database_mib"]
        for peer in evidence.peers:
            if peer["contender"] == self.contender and (other := peer.get("database_mib")):
                return {"text": f"a database of {own} MiB (target ≤ {other})", "met": own <= other}
        return {"text": f"a database of {own} MiB", "met": None}
