"""Reads a study file into the axes that ``sweep.expand`` turns into runs."""

from typing import Any

from synclab._checks import unknown
from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.spec import flatten
from synclab.lab.config.sweep import DEFAULTS, MAX_RUNS, Axes
from synclab.lab.config.trials import Tuning
from synclab.lab.errors import UsageError

FORMAT = 1
PAPERS = ("bml", "boa", "model_averaging", "mean_fusion", "cnn")
# Keys whose one value is a list, even if the group's file does not set them.
_LIST_KEYS = {
    "cluster.speeds",
    "cluster.slowdowns",
    "cluster.network.changes",
    "cluster.network.sites",
    "cluster.faults",
    "cluster.churn.spare",
    "cluster.network.interfaces",
    "cluster.slurm.hosts",
    "task.partition.amounts",
    "task.trainer.callbacks",
    "task.trainer.plugins",
}


def study_axes(catalogue: Catalogue, name: object, overrides: list[str] | None = None) -> Axes:
    """The axes of a study, with the command line's overrides on top."""
    where = catalogue.file_name("study", name)
    if {"{", "}"} & set(str(name)):
        raise UsageError(
            f"{where}: Snakemake takes braces in a study's name for a wildcard. Rename the file."
        )
    parts = [_axes_of(catalogue, part, where) for part in _parts(catalogue, name, [])]
    return {"parts": parts} | override_axes(catalogue, overrides or [])


def _parts(catalogue: Catalogue, name: object, including: list[str]) -> list[dict[str, Any]]:
    """A study's parts, with those of the studies that it includes through the key ``study``.

    The keys beside ``study`` replace the included study's. ``including`` holds the files that led here.
    """
    study = catalogue.load("study", name)
    where = catalogue.file_name("study", name)
    if where in including:
        raise UsageError(f"{including[-1]}: study: {name} leads back to this file. Remove it.")
    if study.pop("format", FORMAT) != FORMAT:
        raise UsageError(f"{where} is not in study format {FORMAT}. Upgrade synclab.")
    given = study.pop("parts", [{}])
    if not given or not isinstance(given, list) or not all(isinstance(part, dict) for part in given):
        raise UsageError(f"{where}: parts must be a list, each entry with keys and values as a study has.")
    parts = []
    for own_keys in given:
        part = study | own_keys
        if "parts" in part:
            raise UsageError(f"{where}: a part has no parts of its own. It can name a study that has.")
        if "study" not in part:
            parts.append(part)
            continue
        for other in _listed(part.pop("study"), "study", where):
            included = [{}] if other is None else _parts(catalogue, other, [*including, where])
            parts += [inherited | part for inherited in included]
            if len(parts) > MAX_RUNS:
                raise UsageError(f"{where} has more than {MAX_RUNS} parts. Split it into several studies.")
    return parts


def _axes_of(catalogue: Catalogue, part: dict[str, Any], where: str) -> Axes:
    """The axes of one part. A list is swept, unless it is the one value of a key that holds a list."""
    tune = part.pop("tune", None)
    paper = part.pop("paper", None)
    if paper is not None and paper not in PAPERS:
        raise UsageError(f"{where}: {unknown('paper', paper, PAPERS)}")
    axes = {key: _listed(value, key, where) for key, value in part.items()}
    list_keys = _LIST_KEYS | {
        key
        for group in GROUPS
        for choice in axes.get(group, DEFAULTS[group])
        for key, value in flatten({group: catalogue.load(group, choice)}).items()
        if isinstance(value, list)
    }
    for key in list_keys & axes.keys():
        if isinstance(part[key], list) and not any(isinstance(value, list) for value in part[key]):
            axes[key] = [part[key]]
    return axes | {"paper": [paper], "tune": [None if tune is None else Tuning.read(tune, axes, where)]}


def _listed(value: object, key: str, where: str) -> list[Any]:
    if value == []:
        raise UsageError(f"{where}: {key} is an empty list. Give it a value, or remove it.")
    return value if isinstance(value, list) else [value]
