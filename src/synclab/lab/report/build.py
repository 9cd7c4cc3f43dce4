"""Writes a study's page, summary and ranking from its run folders."""

import base64
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined

from synclab.lab.config.sweep import Run
from synclab.lab.files import write_text
from synclab.lab.report import plots, tables
from synclab.lab.report.races import races_of, scalings
from synclab.lab.report.records import read_records
from synclab.lab.runs.folder import RunFolder
from synclab.lab.tasks.sources import catalogue_of_sources


def build_report(study: str, entries: list[tuple[RunFolder, Run]], root: Path) -> None:
    records = read_records(entries)
    races = races_of(records)
    datasets = sorted({record.spec.task.dataset or "" for record in records} - {""})
    page = render(
        "page.html",
        study=study,
        races=races,
        scalings=scalings(races),
        plots=plots,
        ranking_rows=tables.ranking_rows,
        sources=[catalogue_of_sources()[name] for name in datasets],
        environment=next((record.result.environment for record in records if record.result.environment), {}),
    )
    write_text(root / "summary.csv", tables.summary_csv(records))
    write_text(root / "ranking.txt", tables.ranking_text(races, str(root / "report.html")))
    write_text(root / "report.html", page)


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("synclab.lab.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "quoted": quote}
    return environment.get_template(template).render(**values)


def _embedded(svg: str) -> str:
    """As an image, an SVG can run no script and its ids cannot clash with another's."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
