"""Writes a study's page, summary and ranking from its run folders."""

from pathlib import Path

from synclab.lab import papers
from synclab.lab.config.sweep import Run
from synclab.lab.files import write_text
from synclab.lab.papers.claims import RULE
from synclab.lab.plain_tables import aligned, as_csv
from synclab.lab.report import churn, drawing, gallery, tables, tuning
from synclab.lab.report.pages import render
from synclab.lab.report.records import Record, read_records
from synclab.lab.report.standings import LEGEND, split
from synclab.lab.runs.folder import RunFolder
from synclab.lab.runs.reuse import report_warnings
from synclab.lab.tasks.sources import catalogue_of_sources

Entries = list[tuple[RunFolder, Run]]


def build_report(study: str, entries: Entries, root: Path, trials: Entries | None = None) -> None:
    """Write report.html, summary.csv, ranking.txt and any claims.csv into ``root``.

    Runs that have not ended are left out, and the report says how many.
    """
    records = finished(entries)
    standings, races = split(records)
    choices = list(tuning.choices(trials or []).values())
    claims = papers.claims(races)
    warnings = report_warnings([record.result for record in records]) + tuning.warnings_of(choices, records)
    waiting = len(entries) - len(records) + sum(not folder.result.exists() for folder, _ in trials or [])
    if waiting:
        warnings.insert(0, f"The study is unfinished: {waiting} of its runs have yet to end.")
    datasets = sorted({record.spec.task.dataset or "" for record in records} - {""})
    scalings, exhibits = gallery.for_the_page(races)
    sweeps, omitted_sweeps = gallery.sweeps_for_the_page(standings, races)
    page = render(
        "page.html",
        study=study,
        races=races,
        standings=standings,
        legend=LEGEND,
        scalings=papers.exhibits(races) + gallery.slowness_exhibits(standings) + scalings,
        sweeps=sweeps,
        omitted_sweeps=omitted_sweeps,
        exhibits=exhibits,
        claims=claims,
        rule=RULE,
        warnings=warnings,
        choices=tuning.choice_rows(choices) if choices else None,
        churn=churn.rows(records),
        churn_note=churn.NOTE,
        ranking_rows=tables.ranking_rows,
        sources=[catalogue_of_sources()[name] for name in datasets],
        environment=environment_of(records),
    )
    lines = ["", f"Report: {root / 'report.html'}"]
    if choices:
        lines += ["", *aligned(tuning.choice_rows(choices))]
    lines += [f"! {warning}" for warning in warnings]
    lines += tables.standings_lines(standings) + tables.ranking_lines(races) + churn.lines(records)
    if claims:
        lines += ["", *aligned(papers.brief_rows(claims))]
        write_text(root / "claims.csv", as_csv([claim.as_row() for claim in claims]))
    else:
        (root / "claims.csv").unlink(missing_ok=True)
    write_text(root / "summary.csv", tables.summary_csv(records))
    write_text(root / "ranking.txt", "\n".join(lines) + "\n")
    write_text(root / "report.html", page)


def export_plots(entries: Entries, folder: Path) -> None:
    """Write every plot as SVG, PDF, PNG and CSV, and every table as LaTeX."""
    standings, races = split(finished(entries))
    gallery.export(standings, races, folder)
    for exhibit in papers.exhibits(races):
        drawing.export(folder / "papers" / exhibit.name, exhibit.draw)


def finished(entries: Entries) -> list[Record]:
    """The records of the runs that have been trained and evaluated."""
    return read_records([(folder, run) for folder, run in entries if folder.evaluation.exists()])


def environment_of(records: list[Record]) -> dict[str, str]:
    """The versions and machines behind these runs. A fact lists all its values, where runs differ."""
    facts: dict[str, dict[str, None]] = {}
    for record in records:
        for key, value in record.result.environment.items():
            if key != "host" and not key.startswith("sha256."):
                # A commit keeps ten digits of its hash, and any "-dirty" after it.
                short = value[:10] + value[40:] if key.startswith("commit.") else value
                facts.setdefault(key.removeprefix("version.").replace(".", " of "), {})[short] = None
        for device in set(record.result.devices) - {record.result.environment.get("processor")}:
            facts.setdefault("devices", {})[device] = None
    return {key: ", ".join(values) for key, values in facts.items()}
