#!/usr/bin/env python3
"""Measure hashfold beside its peers and check that their outputs agree.

Exit status: 0 done, 1 a wrong or missing output, 2 wrong usage, 3 a missed target.
"""

import argparse
import io
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from pathlib import Path

import report
import results
from case import Suite
from contenders import PEERS
from inputs import InputStore
from loaders import LOADERS
from measure import Plan
from on_spark import SPARK_SQL
from publish import publish
from runner import Runner
from suites import SUITES
from variants import BEHIND, RELEASED
from workspace import REPOSITORY, Workspace

ALL_PEERS = (*PEERS, *LOADERS, SPARK_SQL, BEHIND, RELEASED)

WRONG_OUTPUT = 1
MISSED_TARGET = 3

# Runs on small inputs or with peers left out are saved apart, and never published.
FULL_RESULTS = "results.json"
TRIAL_RESULTS = "trial-results.json"


def names_from(choices: Collection[str]) -> Callable[[str], set[str]]:
    def parse(text: str) -> set[str]:
        names = set(text.lower().split(","))
        if unknown := names.difference(choices):
            raise argparse.ArgumentTypeError(f"{min(unknown)} is not one of {', '.join(choices)}")
        return names

    return parse


def parse_options() -> argparse.Namespace:
    suites = list(dict.fromkeys(name for suite in SUITES for name in (suite.group, suite.name)))
    peers = [peer.name.lower() for peer in ALL_PEERS]
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"Groups, each followed by its suites: {', '.join(suites)}."
    )
    add = parser.add_argument
    add("--only", type=names_from(suites), default=set(suites), help="suites or groups to run")
    add("--skip", type=names_from(suites), default=set(), help="suites or groups to leave out")
    add(
        "--peers",
        type=names_from([*peers, "none"]),
        default=set(peers),
        help=f"none, or some of {','.join(peers)}",
    )
    add("--runs", type=int, default=3, help="runs per median, or 2*RUNS-1 if short (default 3)")
    add("--scale", type=float, default=1, help="input size factor; below 1, no target is judged")
    add("--timeout", type=float, default=600, help="seconds allowed for one run (default 600)")
    add("--hashfold", type=Path, help="measure this binary instead of building one")
    add("--work-dir", type=Path, default=REPOSITORY / "target/bench", help="default target/bench")
    add("--keep", action="store_true", help="keep the inputs for another run")
    add("--publish", action="store_true", help="write the results into the docs")
    add("--publish-saved", action="store_true", help="publish the work folder's results, and stop")
    options = parser.parse_args()

    options.is_full_run = options.scale == 1 and options.peers.issuperset(peers)
    if options.runs < 1 or options.scale <= 0 or options.timeout <= 0:
        parser.error("--runs, --scale and --timeout must be positive")
    if options.publish and not options.is_full_run:
        parser.error("--publish needs inputs of full size and every peer")
    if options.hashfold and not options.hashfold.is_file():
        parser.error(f"{options.hashfold} is not a file")
    return options


def build_hashfold() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=REPOSITORY, check=True)
    return REPOSITORY / "target/release/hashfold"


def run_suites(suites: list[Suite], options: argparse.Namespace) -> results.Results:
    if not shutil.which("time"):
        sys.exit("The benchmark needs GNU time (the Debian package `time`).")
    workspace = Workspace(options.work_dir)
    workspace.add_program(options.hashfold or build_hashfold(), "hashfold")
    inputs = InputStore(workspace, options.scale)
    peers = [peer for peer in ALL_PEERS if peer.name.lower() in options.peers]
    runner = Runner(workspace, inputs, peers, Plan(options.runs, options.timeout))
    saved = workspace.root / (FULL_RESULTS if options.is_full_run else TRIAL_RESULTS)

    measured: results.Results = {}
    start = time.monotonic()
    try:
        for suite in suites:
            print(f"{suite.name} (at {(time.monotonic() - start) / 60:.1f} min)")
            try:
                measured[suite.name] = runner.run_suite(suite)
            finally:
                inputs.delete(suite.bulky_inputs)
            results.update(saved, measured)
    finally:
        if not options.keep:
            workspace.clear_output()
            inputs.delete(source for suite in suites for source in suite.inputs)
    return measured


def main() -> int:
    options = parse_options()
    suites = [
        suite
        for suite in SUITES
        if options.only & {suite.name, suite.group} and not options.skip & {suite.name, suite.group}
    ]
    if options.publish_saved:
        saved = results.load(options.work_dir / FULL_RESULTS)
        measured = {suite.name: saved[suite.name] for suite in suites if suite.name in saved}
    else:
        measured = run_suites(suites, options)
    if not measured:
        sys.exit("There are no results for the chosen suites.")
    print(f"\n{report.tables(measured)}\n")

    cases = [case for suite in measured.values() for case in suite["cases"]]
    wrong = [case["job"] for case in cases if not case["agreement"]["met"]]
    missed = [
        f"{case['job']}: {target['text']}"
        for case in cases
        for target in case["targets"]
        if target["met"] is False
    ]
    print(f"{len(cases)} jobs, {len(wrong)} wrong or missing outputs, {len(missed)} missed targets")
    for problem in wrong or missed:
        print(f"  {problem}")
    if wrong:
        return WRONG_OUTPUT
    if options.publish or options.publish_saved:
        publish(measured, REPOSITORY)
    return MISSED_TARGET if missed else 0


if __name__ == "__main__":
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Progress must show at once in a log file too.
        sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
