"""Expands the swept values of a study or a command line into runs, with those that its tuning adds."""

import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from synclab._checks import unknown
from synclab.lab.config.catalogue import GROUPS, Catalogue
from synclab.lab.config.compose import compose_run, register_resolvers, slowness_beside
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.trials import Grid, Trial, Tuning, spread
from synclab.lab.errors import UsageError

MAX_RUNS = 10_000
DEFAULTS: dict[str, list[Any]] = {"task": ["fashion_mnist"], "cluster": ["emulated"], "algorithm": ["ddp"]}
# A model that needs one of these under one algorithm needs it under the baselines too.
ARGUMENTS_FOR_ALL_STRATEGIES = {"find_unused_parameters", "static_graph"}

Axes = dict[str, list[Any]]
"""The values of each dotted key, whose combinations are the runs.

The key ``parts`` holds several such mappings, whose runs add up. The other keys then apply to every part.
"""


@dataclass(frozen=True)
class Run:
    """A run's description, with its place in the study."""

    spec: RunSpec
    swept: dict[str, Any]
    """Its values of the keys that vary in its study, other than the groups and the seed."""
    paper: str | None = None
    """The paper whose experiment it belongs to."""
    trial: Trial | None = None


def expand(catalogue: Catalogue, axes: Axes) -> list[Run]:
    """The distinct, validated runs that the axes ask for.

    A key under ``algorithm.strategy`` is applied only to the algorithms that have it.
    """
    overrides = {key: values for key, values in axes.items() if key != "parts"}
    written = axes.get("parts", [{}])
    given = [{"seed": [0], **DEFAULTS, **_not_cancelled(part, overrides), **overrides} for part in written]
    # Algorithms that an override leaves out count too, or their tuned keys would fall to the others.
    named = (name for part in (*given, *written) for name in part.get("algorithm", ()))
    all_algorithms = list({str(name): name for name in named}.values())
    parts = [
        _Part(catalogue, part, set(overrides), all_algorithms, original.get("algorithm", []))
        for part, original in zip(given, written, strict=True)
    ]
    # Every algorithm gets the same tuning effort.
    trials = min(filter(None, (part.most_trials for part in parts)), default=0)
    if sum(part.size(trials) for part in parts) > MAX_RUNS:
        raise UsageError(f"This sweep has more than {MAX_RUNS} runs. Split it into several studies.")
    register_resolvers()
    found: dict[str, tuple[Run, dict[str, Any]]] = {}
    # Parts without tuning come first. A run that is also a tuning's candidate then runs even if not chosen.
    for part in sorted(parts, key=lambda part: part.most_trials is not None):
        for run, settings in part.runs(trials):
            found.setdefault(json.dumps(run.spec.model_dump(), sort_keys=True), (run, settings))
    runs, settings_of_runs = zip(*found.values(), strict=True)
    return with_differences_as_swept(list(runs), list(settings_of_runs))


def _not_cancelled(part: Axes, overrides: Axes) -> Axes:
    """A part without the bandwidths and slownesses of links for which an override gives the other."""
    stated = [key for key, values in overrides.items() if values != [None]]
    replaced = {slowness_beside(key) for key in stated}
    return {
        key: values
        for key, values in part.items()
        if key not in replaced and slowness_beside(key) not in stated
    }


def with_differences_as_swept(runs: list[Run], settings: list[dict[str, Any]]) -> list[Run]:
    """The runs, with every setting in which comparable runs differ added to their ``swept``.

    Without that, a report would take them for repetitions. ``settings`` holds what each run was given.
    """
    tuned = {key for run in runs if run.trial for key in run.trial.values}
    keys = [key for key in dict.fromkeys(itertools.chain(*settings)) if key not in tuned]
    # Values are compared once validated, so that 1Gbps and 125MB/s are one.
    dumps = [run.spec.model_dump() for run in runs]
    validated = [{key: repr(_value_at(dump, key)) for key in keys} for dump in dumps]
    seen: dict[tuple[str, ...], set[str]] = defaultdict(set)
    as_written: dict[tuple[str, ...], object] = {}
    for run, given, values in zip(runs, settings, validated, strict=True):
        for key in keys:
            comparison = _comparison(run.spec, key)
            seen[comparison].add(values[key])
            if key in given:
                as_written.setdefault((*comparison, values[key]), given[key])

    marked = []
    for run, values in zip(runs, validated, strict=True):
        swept = dict(run.swept)
        for key in keys:
            comparison = _comparison(run.spec, key)
            # A run that left the key at its default takes the spelling of one that wrote the same value.
            spelling = (*comparison, values[key])
            if key not in ("seed", "timing") and len(seen[comparison]) > 1 and spelling in as_written:
                swept[key] = as_written[spelling]
        marked.append(replace(run, swept={key: swept[key] for key in (*keys, *swept) if key in swept}))
    return marked


def _comparison(spec: RunSpec, key: str) -> tuple[str, ...]:
    """Identifies the runs among which a key's values are compared."""
    algorithm = spec.algorithm.name if key.startswith("algorithm.") else ""
    return key, spec.task.name, spec.cluster.name, algorithm


def _value_at(settings: object, key: str) -> object:
    for word in key.split("."):
        if isinstance(settings, dict):
            settings = settings.get(word)
    return settings


class _Part:
    """One part of a study: a product of axes, with the trials of its ``tune`` key.

    Args:
        catalogue: Where the files come from.
        axes: The part's axes, with the overrides applied.
        overrides: The keys that the command line sets, which are therefore not tuned.
        all_algorithms: The algorithms of all parts, since one ``tune`` key may serve them all.
        written_algorithms: The part's algorithms in its file, for which its strategy keys are meant.
    """

    def __init__(
        self,
        catalogue: Catalogue,
        axes: Axes,
        overrides: set[str],
        all_algorithms: list[Any],
        written_algorithms: list[Any],
    ) -> None:
        self._catalogue = catalogue
        self._axes = axes
        (self._paper,) = axes.pop("paper", [None])
        (tuning,) = axes.pop("tune", [None])
        self._tuning: Tuning | None = tuning
        grid = _without(tuning.grid if tuning else {}, overrides)
        own_grids = {
            catalogue.name("algorithm", name): _without(own, overrides)
            for name, own in (tuning.own_grids if tuning else {}).items()
        }
        for key in grid:
            axes.pop(key, None)
        keys = [key for key in (*axes, *grid) if key not in GROUPS]
        _check_keys(catalogue, axes, keys)
        self._algorithms_with = {}
        for key in keys:
            if key in grid:
                candidates = all_algorithms
            elif key in overrides:
                candidates = axes["algorithm"]
            else:
                candidates = [*axes["algorithm"], *written_algorithms]
            self._algorithms_with[key] = algorithms_with(catalogue, candidates, key)
        self._grids: dict[str, Grid] = {}
        self.most_trials: int | None = None
        if tuning is not None and (grid or any(own_grids.values())):
            if shared := [seed for seed in tuning.seeds if seed in axes["seed"]]:
                raise UsageError(
                    f"{tuning.where}: seed {shared[0]} would both tune and be reported. Change tune.seed."
                )
            for name in axes["algorithm"]:
                common = {key: grid[key] for key in grid if name in self._algorithms_with[key]}
                self._grids[str(name)] = own_grids.get(catalogue.name("algorithm", name), common)
            self.most_trials = tuning.most_trials(self._grids)

    def size(self, trials: int) -> int:
        """An upper bound on the number of runs, with so many trials for each algorithm."""
        size = math.prod(map(len, self._axes.values()))
        if self._tuning is None or not self._grids:
            return size
        return trials * (size + size // len(self._axes["seed"]) * len(self._tuning.seeds))

    def runs(self, trials: int) -> Iterator[tuple[Run, dict[str, Any]]]:
        """Each run, with the settings that it was given, apart from the tuned ones."""
        tried = {name: spread(grid, trials) if grid else [] for name, grid in self._grids.items()}
        for values in itertools.product(*self._axes.values()):
            chosen = dict(zip(self._axes, values, strict=True))
            names = {group: chosen.pop(group) for group in GROUPS}
            algorithm = names["algorithm"]
            own = {key: value for key, value in chosen.items() if algorithm in self._algorithms_with[key]}
            swept = {key: value for key, value in own.items() if key != "seed" and len(self._axes[key]) > 1}
            for settings, trial in self._variants(names, own, tried.get(str(algorithm))):
                yield Run(compose_run(self._catalogue, names, settings), swept, self._paper, trial), own

    def _variants(
        self, names: dict[str, Any], own: dict[str, Any], tried: list[dict[str, Any]] | None
    ) -> Iterator[tuple[dict[str, Any], Trial | None]]:
        """The settings of one combination: as they are, or once for each of the ``tried`` values."""
        if self._tuning is None or tried is None:
            yield own, None
            return
        entrant = json.dumps([names, own | {"seed": None}], sort_keys=True, default=str)
        if not tried:
            yield own, Trial(entrant, {}, decides=False)
        present = flatten({group: self._catalogue.load(group, name) for group, name in names.items()}) | own
        for values in tried:
            # The learning rate of an algorithm, or of a device alone, replaces the task's. So that is tuned.
            theirs = {key.replace("task.", "algorithm.", 1): value for key, value in values.items()}
            if present.get("algorithm.scope") == "device":
                theirs |= {key.replace("task.model.", "task.alone.", 1): values[key] for key in values}
            settings = own | values | {key: value for key, value in theirs.items() if key in present}
            # The runs on the tuning seeds serve all reported seeds, so they come with the first.
            if own["seed"] is self._axes["seed"][0]:
                for seed in self._tuning.seeds:
                    yield settings | {"seed": seed}, Trial(entrant, values, decides=True)
            yield settings, Trial(entrant, values, decides=False)


def _without(grid: Grid, keys: set[str]) -> Grid:
    return {key: values for key, values in grid.items() if key not in keys}


def _check_keys(catalogue: Catalogue, axes: Axes, settings: list[str]) -> None:
    """Refuse a key outside the schema, and suggest the full key for one such as ``lr``."""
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


def algorithms_with(catalogue: Catalogue, algorithms: list[Any], key: str) -> list[Any]:
    """The algorithms to which a key applies.

    A strategy's argument goes to those whose files set it. If none does, it goes to all but the baselines.
    """
    if not key.startswith("algorithm.strategy."):
        return algorithms

    if key.removeprefix("algorithm.strategy.") in ARGUMENTS_FOR_ALL_STRATEGIES:
        return [name for name in algorithms if catalogue.load("algorithm", name).get("strategy")]

    def has_key(name: object) -> bool:
        keys = flatten({"algorithm": catalogue.load("algorithm", name)})
        return any(own == key or own.startswith(f"{key}.") for own in keys)

    ours = [name for name in algorithms if not catalogue.load("algorithm", name).get("baseline")]
    return [name for name in algorithms if has_key(name)] or ours or algorithms
