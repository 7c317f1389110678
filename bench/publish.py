"""Writing results into the repository: raw samples, headlines, tables and chart."""

from pathlib import Path

import chart
import report
import results

BEGIN = "<!-- results:begin -->"
END = "<!-- results:end -->"
TABLES_PAGE = "benchmark-results.md"


def publish(new: results.Results, repository: Path) -> None:
    published = results.update(repository / "bench/results.json", new)
    docs = repository / "docs"
    replace_results(docs / "benchmark.md", report.headlines(published, TABLES_PAGE))
    replace_results(docs / TABLES_PAGE, report.tables(published))
    (docs / "benchmark.svg").write_text(chart.draw(published))


def replace_results(page: Path, text: str) -> None:
    before, rest = page.read_text().split(BEGIN)
    _, after = rest.split(END)
    page.write_text(f"{before}{BEGIN}\n\n{text}\n\n{END}{after}")
