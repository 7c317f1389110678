"""Writing results into the repository: raw samples, tables and chart."""

from pathlib import Path

import chart
import report
import results

BEGIN = "<!-- results:begin -->"
END = "<!-- results:end -->"
CHART_LINK = "![hashfold's time beside the fastest peer's, for each job](benchmark.svg)"


def publish(new: results.Results, repository: Path) -> None:
    page = repository / "docs/benchmark.md"
    before, rest = page.read_text().split(BEGIN)
    _, after = rest.split(END)
    published = results.update(repository / "bench/results.json", new)
    tables = report.tables(published)
    page.write_text(f"{before}{BEGIN}\n\n{CHART_LINK}\n\n{tables}\n\n{END}{after}")
    page.with_suffix(".svg").write_text(chart.draw(published))
