"""Running a suite: measure hashfold and its peers, compare outputs, judge the targets."""

import datetime
import math
import platform
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import disk
from case import Case, Suite
from contenders import Contender, referee
from digests import SORT_LINES, Answer, KnownAnswers, digest_output
from inputs import InputStore
from job import Job
from measure import Plan, measure
from report import describe_time, describe_verdicts
from results import CaseResult, Measurement, SuiteResult, Verdict, fastest, median_seconds
from targets import Evidence
from workspace import Workspace, cores, memory_mib

FAR_BEHIND_FACTOR = 2
LONG_RUN_SECONDS = 60


class Runner:
    def __init__(
        self, workspace: Workspace, inputs: InputStore, peers: Sequence[Contender], plan: Plan
    ) -> None:
        self.workspace = workspace
        self.inputs = inputs
        self.allowed_peers = peers
        self.plan = plan
        self.known_answers = KnownAnswers(workspace)
        self.versions: dict[str, str] = {}
        self.prepared: set[Contender] = set()
        self.timed: dict[tuple[Job, Contender], Measurement] = {}
        self.once_by_job: dict[Job, Measurement] = {}

    def run_suite(self, suite: Suite) -> SuiteResult:
        cases = []
        for index, case in enumerate(suite.cases):
            self.inputs.provide(case.job.inputs)
            cases.append(self._run_case(case))
            needed = {source for later in suite.cases[index + 1 :] for source in later.job.inputs}
            self.inputs.delete(set(case.job.inputs).intersection(suite.bulky_inputs) - needed)
        ran = {each["contender"] for case in cases for each in (case["ours"], *case["peers"])}
        return {
            "date": datetime.date.today().isoformat(),
            "machine": describe_machine(),
            "versions": {
                name: self.versions[name]
                for name in self.versions
                if name in ran and self.versions[name]
            },
            "cases": cases,
        }

    def _run_case(self, case: Case) -> CaseResult:
        print(f"  {case.job.label}")
        peers = [peer for peer in case.peers if peer in self.allowed_peers]
        ours = self._measure_ours(case, may_reuse=not peers)
        result: CaseResult = {
            "job": case.job.label,
            "ours": ours,
            "peers": [],
            "agreement": {"text": "no output", "met": False},
            "targets": [],
        }
        if ours["failure"]:
            return result

        files = self._files(case.job)
        sorted_digest = None
        if any(peer.invocation(case.job, files).unordered for peer in peers):
            sorted_digest = digest_output(self.workspace, SORT_LINES)
        result["peers"] = self._measure_peers(case.job, peers)
        differing = [
            peer["contender"]
            for peer in result["peers"]
            if peer["digest"] not in (None, sorted_digest if peer["unordered"] else ours["digest"])
        ]
        if differing:
            result["agreement"] = {"text": f"differs from {', '.join(differing)}", "met": False}
        else:
            result["agreement"] = ours.get("agreement") or self._check_answer(
                case, ours, result["peers"]
            )

        all_peers_ran = len(peers) == len(case.peers)
        by_job = self.once_by_job | {job: each for (job, _), each in self.timed.items()}
        evidence = Evidence(case.job, ours, result["peers"], all_peers_ran, by_job)
        result["targets"] = [target.judge(evidence) for target in case.targets]
        if self.inputs.scale < 1:
            for verdict in result["targets"]:
                verdict["met"] = None
        print(f"    {describe_verdicts(result)}")
        return result

    def _measure_ours(self, case: Case, may_reuse: bool) -> Measurement:
        if may_reuse and (case.job, case.ours) in self.timed:
            return self.timed[case.job, case.ours]
        if not case.timed:
            self.once_by_job[case.job] = self._measure(
                case.ours, case.job, replace(self.plan, runs=1)
            )
            return self.once_by_job[case.job]
        self.timed[case.job, case.ours] = self._measure(case.ours, case.job, self.plan)
        return self.timed[case.job, case.ours]

    def _measure_peers(self, job: Job, peers: Sequence[Contender]) -> list[Measurement]:
        measurements: list[Measurement] = []
        for peer in peers:
            best = fastest(measurements)
            far_behind = FAR_BEHIND_FACTOR * median_seconds(best) if best else math.inf
            plan = replace(self.plan, once_above_seconds=min(far_behind, LONG_RUN_SECONDS))
            measurements.append(self._measure(peer, job, plan))
        return measurements

    def _check_answer(self, case: Case, ours: Measurement, peers: list[Measurement]) -> Verdict:
        """Compare our output, order included, with a peer's, running one only if none has."""
        job = case.job
        question = " ".join([*job.uncapped().arguments(), *self._files(job)])
        question += f" ({ours['input_bytes']} bytes)"
        answer = first_ordered_answer(peers) or self.known_answers.get(question)
        if answer is None:
            judge = case.referee or referee(job, self.allowed_peers)
            judged_job = job if case.referee else job.uncapped()
            answer = first_ordered_answer([self._measure(judge, judged_job, Plan())])
        if answer is None:
            return {"text": "no peer could check the output", "met": False}
        if answer["digest"] != ours["digest"]:
            return {"text": f"differs from {answer['peer']}", "met": False}
        self.known_answers.add(question, answer)
        return {"text": "exact", "met": True}

    def _measure(self, contender: Contender, job: Job, plan: Plan) -> Measurement:
        if contender not in self.prepared:
            self.prepared.add(contender)
            print(f"    preparing {contender.name}")
            self.versions[contender.name] = contender.prepare(self.workspace)
        self.workspace.clear_output()
        if job.cold:
            disk.evict(self.inputs.files(job.inputs))
        else:
            self.inputs.warm(job.inputs)
        invocation = contender.invocation(job, self._files(job))
        input_bytes = self.inputs.size(job.inputs)
        measurement = measure(self.workspace, contender, invocation, input_bytes, plan)
        print(f"    {contender.name:<11}{describe_time(measurement)}")
        return measurement

    def _files(self, job: Job) -> list[str]:
        return [self.inputs.relative_path(source) for source in job.inputs]


def first_ordered_answer(peers: list[Measurement]) -> Answer | None:
    for peer in peers:
        if peer["digest"] and not peer["unordered"]:
            return {"peer": peer["contender"], "digest": peer["digest"]}
    return None


def describe_machine() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor = model[1] if model else platform.machine()
    return f"{processor}, {cores()} cores, {memory_mib() / 1024:.0f} GiB, {platform.system()}"
