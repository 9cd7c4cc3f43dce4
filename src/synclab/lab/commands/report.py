"""``synclab report``: writes the report of the runs that have ended, and trains nothing."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from synclab.lab.commands import Commands
from synclab.lab.errors import UsageError

if TYPE_CHECKING:
    from synclab.lab.study import Study


def add_to(commands: Commands) -> None:
    report = commands.add_parser("report", help="report on the runs that have ended, and train nothing")
    report.add_argument(
        "words",
        nargs="*",
        metavar="[STUDY] key=value",
        help="a study with its overrides, train with those of one sweep, or a folder of results",
    )
    report.add_argument(
        "--export", action="store_true", help="also write plots as PDF, SVG, PNG and CSV, and tables as LaTeX"
    )
    report.set_defaults(command=_report)


def _report(arguments: argparse.Namespace, words: list[str]) -> int:
    from synclab.lab.isolation import Crash
    from synclab.lab.runs.listing import has_store

    study = _study_named_by(words)
    if not any(study.folder(run).evaluation.exists() for run in study.reported()):
        raise UsageError(
            f"{study.root / 'runs'} holds no finished run with these settings. "
            "Train some with synclab run or synclab train, or name the folder that has them."
        )
    study.stale_report_marker.touch()
    try:
        study.report()
        print(study.ranking(), end="", flush=True)
        if arguments.export:
            study.export_plots()
            print(f"\nPlots: {study.root / 'plots'}")
        if has_store():
            study.publish_all()
    except Crash as crash:
        raise UsageError(str(crash)) from None
    return 0


def _study_named_by(words: list[str]) -> "Study":
    """The runs that the command line names: a study's, one sweep's of ``synclab train``, or a folder's."""
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.overrides import override_axes
    from synclab.lab.config.study_file import study_axes
    from synclab.lab.study import Study

    name = "default"
    overrides = list(words)
    if words and ("=" not in words[0] or Path(words[0]).is_dir()):
        name = overrides.pop(0)
    catalogue = Catalogue()
    if name == "train":
        if overrides:
            return Study.plan(name, catalogue, override_axes(catalogue, overrides))
        return Study.found_in(Path("results", name))
    if "/" in name or Path(name, "runs").is_dir():
        if overrides:
            raise UsageError(
                f"{overrides[0]} could only change a study. A folder's runs are reported as they are."
            )
        return Study.found_in(Path(name))
    return Study.plan(name, catalogue, study_axes(catalogue, name, overrides))
