"""``synclab report``."""

import argparse
from pathlib import Path
from typing import Any

from synclab.lab.errors import UsageError


def add_to(commands: Any) -> None:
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
    from synclab.lab.config.catalogue import Catalogue
    from synclab.lab.config.overrides import override_axes
    from synclab.lab.config.study_file import study_axes
    from synclab.lab.isolation import Crash
    from synclab.lab.runs.listing import has_store
    from synclab.lab.study import Study

    name = words.pop(0) if words and ("=" not in words[0] or Path(words[0]).is_dir()) else "default"
    folder = Path("results", name) if name == "train" else Path(name)
    if name == "train" and words:
        catalogue = Catalogue()
        study = Study.plan(name, catalogue, override_axes(catalogue, words))
    elif name == "train" or "/" in name or (folder / "runs").is_dir():
        if words:
            raise UsageError(
                f"{words[0]} could only change a study. A folder's runs are reported as they are."
            )
        study = Study.found_in(folder)
    else:
        catalogue = Catalogue()
        study = Study.plan(name, catalogue, study_axes(catalogue, name, words))
    if not any(study.folder(run).evaluation.exists() for run in study.reported()):
        raise UsageError(
            f"{study.root / 'runs'} holds no finished run with these settings. "
            "Train some with synclab run or synclab train, or name the folder that has them."
        )
    study.foreign_report.touch()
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
