"""From a study file to the values that it sweeps."""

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
_LIST_KEYS = {
    "cluster.speeds",
    "cluster.slowdowns",
    "cluster.network.changes",
    "cluster.network.sites",
    "cluster.faults",
    "cluster.churn.spare",
}


def study_axes(catalogue: Catalogue, name: object, overrides: list[str] | None = None) -> Axes:
    """In a study file, a list is swept, unless the key itself holds a list."""
    where = catalogue.file_name("study", name)
    if {"{", "}"} & set(str(name)):
        raise UsageError(
            f"{where}: Snakemake takes braces in a study's name for a wildcard. Rename the file."
        )
    parts = [_axes_of(catalogue, part, where) for part in _parts(catalogue, name, [])]
    return {"parts": parts} | override_axes(catalogue, overrides or [])


def _parts(catalogue: Catalogue, name: object, including: list[str]) -> list[dict[str, Any]]:
    """With those of the studies that it includes. The keys beside ``study`` replace that study's."""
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
    for part in (study | each for each in given):
        if "parts" in part:
            raise UsageError(f"{where}: a part has no parts of its own. It can name a study that has.")
        for other in _listed(part.pop("study"), "study", where) if "study" in part else [None]:
            included = [{}] if other is None else _parts(catalogue, other, [*including, where])
            parts += [each | part for each in included]
            if len(parts) > MAX_RUNS:
                raise UsageError(f"{where} has more than {MAX_RUNS} parts. Split it into several studies.")
    return parts


def _axes_of(catalogue: Catalogue, part: dict[str, Any], where: str) -> Axes:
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


def _listed(value: Any, key: str, where: str) -> list[Any]:
    if value == []:
        raise UsageError(f"{where}: {key} is an empty list. Give it a value, or remove it.")
    return value if isinstance(value, list) else [value]
