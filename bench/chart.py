"""An SVG chart of hashfold's time beside that of the fastest peer."""

from html import escape

from results import Measurement, Results, fastest, median_seconds
from suites import SUITES

WIDTH = 860
MARGIN = 20
BARS_LEFT = 290
LONGEST_BAR = 340
BAR_HEIGHT = 14
ROW_HEIGHT = 42
ROWS_TOP = 72

# The chart brings its own background, because a page's theme can differ from the system's.
STYLE = """
text { font: 13px system-ui, "DejaVu Sans", sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: bold } .ratio { font-size: 15px; font-weight: bold }
.background { fill: #ffffff } .ours { fill: #0969da } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .background { fill: #0d1117 } .ours { fill: #4493f8 } .peer { fill: #59636e }
}
"""


def draw(results: Results) -> str:
    comparisons = [
        (case["job"], case["ours"], best_peer)
        for suite in SUITES
        if suite.name in results and suite.group not in ("threads", "options", "scale")
        for case in results[suite.name]["cases"]
        if (best_peer := fastest(case["peers"]))
    ]
    height = ROWS_TOP + ROW_HEIGHT * len(comparisons) + MARGIN // 2
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}"'
        f' viewBox="0 0 {WIDTH} {height}" role="img">',
        f"<style>{STYLE}</style>",
        f'<rect class="background" width="{WIDTH}" height="{height}" rx="8"/>',
        text(MARGIN, 30, "hashfold and the fastest peer on each job", style="title"),
        text(MARGIN, 52, "Median seconds; shorter is better. Each job has its own scale."),
        text(WIDTH - MARGIN, 52, "speed-up", anchor="end"),
    ]
    for index, (job, ours, peer) in enumerate(comparisons):
        elements += comparison_row(ROWS_TOP + ROW_HEIGHT * index, job, ours, peer)
    return "\n".join([*elements, "</svg>", ""])


def comparison_row(top: int, job: str, ours: Measurement, peer: Measurement) -> list[str]:
    slowest = max(median_seconds(ours), median_seconds(peer))
    speed_up = median_seconds(peer) / median_seconds(ours)
    baseline = top + BAR_HEIGHT + 5
    return [
        text(BARS_LEFT - 12, baseline, job, anchor="end"),
        *bar(top, ours, slowest, "ours"),
        *bar(top + BAR_HEIGHT + 2, peer, slowest, "peer"),
        text(WIDTH - MARGIN, baseline, f"{speed_up:.1f}×", style="ratio", anchor="end"),
    ]


def bar(top: int, measurement: Measurement, slowest: float, style: str) -> list[str]:
    seconds = median_seconds(measurement)
    length = max(1, round(LONGEST_BAR * seconds / slowest))
    caption = f"{measurement['contender']} {seconds:.2f} s"
    return [
        f'<rect class="{style}" x="{BARS_LEFT}" y="{top}" width="{length}" height="{BAR_HEIGHT}"/>',
        text(BARS_LEFT + length + 6, top + BAR_HEIGHT - 2, caption),
    ]


def text(x: int, y: int, content: str, style: str = "label", anchor: str = "start") -> str:
    return f'<text class="{style}" x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'
