"""Results as text: progress lines, and headlines and tables in Markdown."""

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable

from results import (
    CaseResult,
    Measurement,
    Results,
    SuiteResult,
    Verdict,
    median_seconds,
    peak_rss_mib,
)
from suites import SUITES
from targets import RESIDENT_WORDING

HEADER = (
    "| job | program | seconds | range | runs | peak MiB | spilled MiB | temp MiB | serial "
    "| output lines | result |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|---|"
)
FIGURE = re.compile(r"\d+(?:\.\d+)?")


def describe_time(measurement: Measurement) -> str:
    if measurement["failure"]:
        return f"did not finish: {measurement['failure']}"
    each_run = " ".join(f"{sample['seconds']:.2f}" for sample in measurement["samples"])
    return (
        f"{median_seconds(measurement):7.2f} s {peak_rss_mib(measurement):8.1f} MiB  [{each_run}]"
    )


def describe_verdicts(case: CaseResult) -> str:
    parts = [
        f"**MISSED: {target['text']}**" if target["met"] is False else target["text"]
        for target in case["targets"]
    ]
    agreement = case["agreement"]
    parts.append(agreement["text"] if agreement["met"] else f"**WRONG: {agreement['text']}**")
    return "; ".join(parts)


def headlines(results: Results, tables_page: str) -> str:
    """A row for each suite, with a link to its table, and the machines that the suites ran on."""
    lines = ["| suite | result | peak resident size, of the budget |", "|---|---|--:|"]
    for suite in SUITES:
        if suite.name in results:
            link = f"[{suite.title}]({tables_page}#{anchor(suite.title)})"
            lines.append(f"| {link} | {' | '.join(headline_cells(results[suite.name]))} |")
    machines = "; ".join(sorted({suite["machine"] for suite in results.values()}))
    return "\n".join([*lines, "", f"Machine: {machines}."])


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def headline_cells(suite: SuiteResult) -> tuple[str, str]:
    """The ranges of a suite's ratios and judged figures, and that of its resident sizes."""
    by_wording: dict[str, list[Verdict]] = defaultdict(list)
    for case in suite["cases"]:
        for verdict in case["targets"]:
            if verdict["met"] is not None or "×" in verdict["text"]:
                by_wording[FIGURE.sub("{}", without_target(verdict), count=1)].append(verdict)
    resident = by_wording.pop(RESIDENT_WORDING, None)
    others = (describe_range(*each) for each in sorted(by_wording.items()))
    return "; ".join(others), describe_range("{}%", resident) if resident else ""


def without_target(verdict: Verdict) -> str:
    return verdict["text"].partition(" (target")[0]


def describe_range(wording: str, verdicts: list[Verdict]) -> str:
    """Fill `wording` with the least and the greatest of the verdicts' first figures."""
    figures = sorted({FIGURE.findall(verdict["text"])[0] for verdict in verdicts}, key=float)
    text = wording.format(f"{figures[0]}–{figures[-1]}" if len(figures) > 1 else figures[0])
    missed = sum(verdict["met"] is False for verdict in verdicts)
    return f"{text} (**MISSED** in {missed} of {len(verdicts)} jobs)" if missed else text


def tables(results: Results) -> str:
    return "\n\n".join(
        suite_table(suite.title, results[suite.name]) for suite in SUITES if suite.name in results
    )


def suite_table(title: str, suite: SuiteResult) -> str:
    rows = [row for case in suite["cases"] for row in case_rows(case)]
    versions = ", ".join(f"{name} {version}" for name, version in suite["versions"].items())
    setting = f"{suite['date']}; {suite['machine']}; {versions}."
    return "\n".join([f"## {title}", "", HEADER, *rows, "", setting])


def case_rows(case: CaseResult) -> Iterable[str]:
    yield measurement_row(f"`{case['job']}`", case["ours"], describe_verdicts(case))
    for peer in case["peers"]:
        size = f"{peer['database_mib']} MiB" if "database_mib" in peer else ""
        yield measurement_row("", peer, "compared in any order" if peer["unordered"] else size)


def own_figures(measurement: Measurement) -> list[str]:
    """What hashfold spilled, the peak of its temporary files, and the serial share of its time."""
    runs = [sample["own_figures"] for sample in measurement["samples"]]
    if "serial_seconds" not in runs[0]:
        return ["", "", ""]
    spilled = statistics.median(run["spilled_bytes"] for run in runs)
    serial = statistics.median(run["serial_seconds"] / run["seconds"] for run in runs)
    peaks = [run["peak_temp_bytes"] for run in runs if "peak_temp_bytes" in run]
    temp = f"{max(peaks) / 2**20:,.0f}" if peaks else ""
    return [f"{spilled / 2**20:,.0f}", temp, f"{serial:.0%}"]


def measurement_row(job: str, measurement: Measurement, remark: str) -> str:
    if measurement["digest"] is None:
        figures = [""] * 8
        remark = describe_time(measurement)
    else:
        if shuffled := measurement["samples"][0]["own_figures"].get("shuffled_bytes"):
            remark = "; ".join(filter(None, [remark, f"{shuffled / 2**20:,.0f} MiB shuffled"]))
        seconds = [sample["seconds"] for sample in measurement["samples"]]
        figures = [
            f"{median_seconds(measurement):.2f}",
            f"{min(seconds):.2f}–{max(seconds):.2f}" if len(seconds) > 1 else "",
            str(len(seconds)),
            f"{peak_rss_mib(measurement):,.1f}",
            *own_figures(measurement),
            f"{measurement['digest']['lines']:,}",
        ]
    return "| " + " | ".join([job, measurement["contender"], *figures, remark]) + " |"
