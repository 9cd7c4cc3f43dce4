"""From a study file or command-line overrides to the runs that they ask for."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, Glob, QuotedString, RangeSweep
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from synclab._checks import unknown
from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.spelling import respelled
from synclab.lab.errors import UsageError

MAX_RUNS = 10_000
STUDY_FORMAT = 1
DEFAULTS: dict[str, list[Any]] = {"task": ["fashion_mnist"], "cluster": ["emulated"], "algorithm": ["ddp"]}
_LIST_KEYS = {"cluster.speeds", "cluster.slowdowns"}
# A model that needs one of these under one algorithm needs it under the baselines too.
_ABOUT_THE_MODEL = {"find_unused_parameters", "static_graph"}
# Written out ahead of the overrides, which may reach inside them.
_SHORT_FORMS = (
    ("task", "model", "_target_"),
    ("task", "data", "_target_"),
    ("task", "partition", "by"),
    ("algorithm", "strategy", "_target_"),
)
# Hydra's grammar has no room for accents or brackets outside quotes, which the shell has taken away.
_PLAIN_TEXT = re.compile(r"\+*([\w.]+)=([^\[{'\"].*)")

Axes = dict[str, list[Any]]
"""Each key's values. The runs are all combinations. ``parts`` holds further axes, whose runs add up."""


@dataclass(frozen=True)
class Run:
    spec: RunSpec
    swept: dict[str, Any]
    """Its values of the keys, other than the groups and the seed, that vary in its study."""


def study_axes(catalogue: Catalogue, name: object) -> Axes:
    """In a study file, a list is swept, unless the key itself holds a list."""
    study = catalogue.load("study", name)
    where = catalogue.file_name("study", name)
    if {"{", "}"} & set(str(name)):
        raise UsageError(
            f"{where}: Snakemake takes braces in a study's name for a wildcard. Rename the file."
        )
    if study.pop("format", STUDY_FORMAT) != STUDY_FORMAT:
        raise UsageError(f"{where} is not in study format {STUDY_FORMAT}. Upgrade synclab.")
    if "parts" not in study:
        return _axes_of(catalogue, study, where)
    parts = study.pop("parts")
    if not parts or not isinstance(parts, list) or not all(isinstance(part, dict) for part in parts):
        raise UsageError(f"{where}: parts must be a list, each entry with keys and values as a study has.")
    return {"parts": [_axes_of(catalogue, study | part, where) for part in parts]}


def _axes_of(catalogue: Catalogue, study: dict[str, Any], where: str) -> Axes:
    axes = {key: value if isinstance(value, list) else [value] for key, value in study.items()}
    for key, values in axes.items():
        if not values:
            raise UsageError(f"{where}: {key} is an empty list. Give it a value, or remove it.")
    list_keys = _LIST_KEYS | {
        key
        for group in GROUPS
        for choice in axes.get(group, DEFAULTS[group])
        for key, value in flatten({group: catalogue.load(group, choice)}).items()
        if isinstance(value, list)
    }
    for key in list_keys & axes.keys():
        if isinstance(study[key], list) and not any(isinstance(value, list) for value in study[key]):
            axes[key] = [study[key]]
    return axes


def override_axes(catalogue: Catalogue, overrides: list[str]) -> Axes:
    """Hydra's override grammar, sweeps included: ``seed=0,1``, ``seed=range(3)``, ``algorithm=glob(*)``."""
    axes: Axes = {}
    for text in overrides:
        try:
            (override,) = OverridesParser.create().parse_overrides([text])
        except (HydraException, RecursionError):
            if (plain := _PLAIN_TEXT.fullmatch(text)) is None:
                raise UsageError(
                    f"{text!r} is not an override. Write key=value; quote unusual values."
                ) from None
            axes |= respelled({plain[1]: plain[2].split(",")})
            continue
        (key,), value = respelled({override.key_or_group: None}), override.value()
        if override.is_delete():
            axes[key] = [None]
        elif isinstance(value, Glob):
            axes[key] = value.filter(catalogue.names(key))
        elif isinstance(value, RangeSweep):
            axes[key] = list(itertools.islice(value.range(), MAX_RUNS + 1))
        elif isinstance(value, ChoiceSweep):
            axes[key] = _plain(value.list)
        elif override.is_sweep_override():
            raise UsageError(f"{text!r} has no end of values. List them, or use range().")
        elif key in (*GROUPS, "seed") and isinstance(value, list):
            axes[key] = _plain(value)
        else:
            axes[key] = [_plain(value)]
        if not axes[key]:
            raise UsageError(f"{text!r} gives no values.")
    return axes


def expand(catalogue: Catalogue, axes: Axes) -> list[Run]:
    """All combinations, validated, each once. A key of some algorithms leaves the others alone."""
    overrides = {key: values for key, values in axes.items() if key != "parts"}
    parts = axes.get("parts", [{}])
    if not all(
        isinstance(part, dict) and all(isinstance(each, list) for each in part.values()) for part in parts
    ):
        raise UsageError("parts belongs in a study file.")
    parts = [{"seed": [0], **DEFAULTS, **part, **overrides} for part in parts]
    if sum(math.prod(map(len, part.values())) for part in parts) > MAX_RUNS:
        raise UsageError(f"This sweep has more than {MAX_RUNS} runs. Split it into several studies.")
    runs: dict[str, Run] = {}
    for part in parts:
        for run in _combinations(catalogue, part):
            runs.setdefault(json.dumps(run.spec.model_dump(), sort_keys=True), run)
    return list(runs.values())


def _combinations(catalogue: Catalogue, axes: Axes) -> Iterator[Run]:
    settings = [key for key in axes if key not in GROUPS]
    _check_roots(catalogue, axes, settings)
    owners = {key: _algorithms_with(catalogue, axes["algorithm"], key) for key in settings}
    # Registered anew, so that a file is hashed once for each sweep.
    OmegaConf.register_new_resolver("sha256", cache(_sha256), replace=True)
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        own = {key: chosen[key] for key in settings if chosen["algorithm"] in owners[key]}
        spec = _compose(catalogue, {group: chosen[group] for group in GROUPS}, own)
        swept = {key: value for key, value in own.items() if key != "seed" and len(axes[key]) > 1}
        yield Run(spec, swept)


def _check_roots(catalogue: Catalogue, axes: Axes, settings: list[str]) -> None:
    """A key outside the schema may be a nested one with its front missing, as ``lr`` is."""
    known = set(RunSpec.model_fields)
    for group in GROUPS:
        for name in axes[group]:
            known.update(flatten({group: catalogue.load(group, name)}))
    for key in settings:
        if key.split(".")[0] not in RunSpec.model_fields:
            endings = sorted(full for full in known if full.endswith(f".{key}"))
            if endings:
                raise UsageError(f"Unknown key {key!r}. Did you mean {endings[0]!r}?")
            raise UsageError(unknown("key", key, RunSpec.model_fields))
        group, _, rest = key.partition(".")
        deeper = sorted(full for full in known if full.startswith(f"{group}.") and full.endswith(f".{rest}"))
        if rest and deeper and key not in known and not any(full.startswith(f"{key}.") for full in known):
            section = RunSpec.model_fields[group].annotation
            if rest not in getattr(section, "model_fields", ()):
                raise UsageError(f"Unknown key {key!r}. Did you mean {deeper[0]!r}?")


def _algorithms_with(catalogue: Catalogue, algorithms: list[Any], key: str) -> list[Any]:
    if not key.startswith("algorithm.strategy."):
        return algorithms

    if key.removeprefix("algorithm.strategy.") in _ABOUT_THE_MODEL:
        return [name for name in algorithms if catalogue.load("algorithm", name).get("strategy")]

    def has_key(name: Any) -> bool:
        keys = flatten({"algorithm": catalogue.load("algorithm", name)})
        return any(own == key or own.startswith(f"{key}.") for own in keys)

    ours = [name for name in algorithms if not catalogue.load("algorithm", name).get("baseline")]
    return [name for name in algorithms if has_key(name)] or ours or algorithms


def _compose(catalogue: Catalogue, names: dict[str, Any], settings: dict[str, Any]) -> RunSpec:
    groups = {group: catalogue.load(group, name) for group, name in names.items()}
    for group, name in names.items():
        groups[group]["name"] = catalogue.name(group, name).replace("${", r"\${")
    for group, key, meaning in _SHORT_FORMS:
        if isinstance(groups[group].get(key), str):
            groups[group][key] = {meaning: groups[group][key]}
    try:
        config = OmegaConf.create(groups)
        for key, value in settings.items():
            OmegaConf.update(config, key, value, merge=False, force_add=True)
        plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except (OmegaConfBaseException, ValueError, TypeError, LookupError, RecursionError) as error:
        raise UsageError(f"The settings do not fit together: {' '.join(str(error).split())}") from None
    origins = {group: catalogue.file_name(group, name) for group, name in names.items()}
    for group in origins.keys() & {key.split(".")[0] for key in settings}:
        origins[group] += ", with overrides"
    spec = RunSpec.checked(plain, origins)
    of_model, of_data = spec.task.model.get("vocabulary_size"), spec.task.data.get("vocabulary_size")
    if None not in (of_model, of_data) and of_model != of_data:
        raise UsageError(
            f"task.model.vocabulary_size is {of_model!r}, but task.data.vocabulary_size is {of_data!r}. "
            "Make them equal; in the shipped tasks, the model's follows the data's."
        )
    return spec


def _sha256(path: object) -> str | None:
    """``${sha256:PATH}`` makes a file's content a setting. Whatever reads the file reports its absence."""
    try:
        with Path(str(path)).expanduser().open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except (OSError, ValueError, RuntimeError):
        return None


def _plain(value: Any) -> Any:
    if isinstance(value, QuotedString):
        return value.text
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value
