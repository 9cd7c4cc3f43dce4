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
from synclab.lab.config.compose import compose_run, register_resolvers
from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.trials import Grid, Trial, Tuning, spread
from synclab.lab.errors import UsageError

MAX_RUNS = 10_000
DEFAULTS: dict[str, list[Any]] = {"task": ["fashion_mnist"], "cluster": ["emulated"], "algorithm": ["ddp"]}
# A model that needs one of these under one algorithm needs it under the baselines too.
ABOUT_THE_MODEL = {"find_unused_parameters", "static_graph"}

Axes = dict[str, list[Any]]
"""Each key's values. The runs are all combinations. ``parts`` holds further axes, whose runs add up."""


@dataclass(frozen=True)
class Run:
    spec: RunSpec
    swept: dict[str, Any]
    """Its values of the keys, other than the groups and the seed, that vary in its study."""
    paper: str | None = None
    trial: Trial | None = None


def expand(catalogue: Catalogue, axes: Axes) -> list[Run]:
    """All combinations, validated, each once. A key of some algorithms leaves the others alone."""
    overrides = {key: values for key, values in axes.items() if key != "parts"}
    given = [{"seed": [0], **DEFAULTS, **part, **overrides} for part in axes.get("parts", [{}])]
    # With those that an override leaves out, whose tuned keys must not fall to the rest.
    named = (name for part in (*given, *axes.get("parts", ())) for name in part.get("algorithm", ()))
    everyone = list({str(name): name for name in named}.values())
    parts = [_Part(catalogue, part, set(overrides), everyone) for part in given]
    trials = min(filter(None, (part.most_trials for part in parts)), default=0)
    if sum(part.size(trials) for part in parts) > MAX_RUNS:
        raise UsageError(f"This sweep has more than {MAX_RUNS} runs. Split it into several studies.")
    register_resolvers()
    found: dict[str, tuple[Run, dict[str, Any]]] = {}
    # A run that is also a candidate of some tuning must not depend on being chosen.
    for part in sorted(parts, key=lambda each: each.most_trials is not None):
        for run, settings in part.runs(trials):
            found.setdefault(json.dumps(run.spec.model_dump(), sort_keys=True), (run, settings))
    runs, settings_of_runs = zip(*found.values(), strict=True)
    return told_apart(list(runs), list(settings_of_runs))


def told_apart(runs: list[Run], settings: list[dict[str, Any]]) -> list[Run]:
    """Marks as swept each setting that differs among like runs, which would otherwise count as one."""

    def kin(spec: RunSpec, key: str) -> tuple[str, ...]:
        return spec.task.name, spec.cluster.name, spec.algorithm.name * key.startswith("algorithm.")

    tuned = {key for run in runs if run.trial for key in run.trial.values}
    keys = [key for key in dict.fromkeys(key for own in settings for key in own) if key not in tuned]
    meanings = [
        {key: repr(_resolved(dump, key)) for key in keys} for dump in (r.spec.model_dump() for r in runs)
    ]
    met = defaultdict(set)
    written = dict[tuple[Any, ...], Any]()
    for run, own, meaning in zip(runs, settings, meanings, strict=True):
        for key in keys:
            met[key, kin(run.spec, key)].add(meaning[key])
            if key in own:
                written.setdefault((key, kin(run.spec, key), meaning[key]), own[key])

    def swept(run: Run, meaning: dict[str, str]) -> dict[str, Any]:
        """As some run wrote it, so that one which left a value to its default races the others."""
        places = ((key, kin(run.spec, key), meaning[key]) for key in keys if key not in ("seed", "timing"))
        differing = {at[0]: written[at] for at in places if at in written and len(met[at[:2]]) > 1}
        found = run.swept | differing
        return {key: found[key] for key in (*keys, *found) if key in found}

    return [replace(run, swept=swept(run, meaning)) for run, meaning in zip(runs, meanings, strict=True)]


def _resolved(settings: Any, key: str) -> Any:
    for word in key.split("."):
        if isinstance(settings, dict):
            settings = settings.get(word)
    return settings


class _Part:
    def __init__(self, catalogue: Catalogue, axes: Axes, overrides: set[str], everyone: list[Any]) -> None:
        """``everyone`` holds the algorithms of all parts, since one ``tune`` may serve them all."""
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
        _check_roots(catalogue, axes, keys)
        self._owners = {
            key: algorithms_with(catalogue, everyone if key in grid else axes["algorithm"], key)
            for key in keys
        }
        self._grids: dict[str, Grid] = {}
        self.most_trials: int | None = None
        if tuning is not None and (grid or any(own_grids.values())):
            if shared := [seed for seed in tuning.seeds if seed in axes["seed"]]:
                raise UsageError(
                    f"{tuning.where}: seed {shared[0]} would both tune and be reported. Change tune.seed."
                )
            for name in axes["algorithm"]:
                common = {key: grid[key] for key in grid if name in self._owners[key]}
                self._grids[str(name)] = own_grids.get(catalogue.name("algorithm", name), common)
            self.most_trials = tuning.most_trials(self._grids)

    def size(self, trials: int) -> int:
        size = math.prod(map(len, self._axes.values()))
        if self._tuning is None or not self._grids:
            return size
        return trials * (size + size // len(self._axes["seed"]) * len(self._tuning.seeds))

    def runs(self, trials: int) -> Iterator[tuple[Run, dict[str, Any]]]:
        """Each run, with the settings that it was given. Tuned ones are not among them."""
        tried = {name: spread(grid, trials) if grid else [] for name, grid in self._grids.items()}
        for values in itertools.product(*self._axes.values()):
            chosen = dict(zip(self._axes, values, strict=True))
            names = {group: chosen.pop(group) for group in GROUPS}
            own = {key: value for key, value in chosen.items() if names["algorithm"] in self._owners[key]}
            swept = {key: value for key, value in own.items() if key != "seed" and len(self._axes[key]) > 1}
            for settings, trial in self._variants(names, own, tried.get(str(names["algorithm"]))):
                yield Run(compose_run(self._catalogue, names, settings), swept, self._paper, trial), own

    def _variants(
        self, names: dict[str, Any], own: dict[str, Any], tried: list[dict[str, Any]] | None
    ) -> Iterator[tuple[dict[str, Any], Trial | None]]:
        if self._tuning is None or tried is None:
            yield own, None
            return
        entrant = json.dumps([names, own | {"seed": None}], sort_keys=True, default=str)
        if not tried:
            yield own, Trial(entrant, {}, decides=False)
        replaced = flatten({"algorithm": self._catalogue.load("algorithm", names["algorithm"])})
        for values in tried:
            # An algorithm's own learning rate replaces the task's, so that is the one to tune.
            theirs = {key.replace("task.", "algorithm.", 1): value for key, value in values.items()}
            settings = own | values | {key: value for key, value in theirs.items() if key in replaced}
            for seed in self._tuning.seeds if own["seed"] is self._axes["seed"][0] else ():
                yield settings | {"seed": seed}, Trial(entrant, values, decides=True)
            yield settings, Trial(entrant, values, decides=False)


def _without(grid: Grid, keys: set[str]) -> Grid:
    return {key: values for key, values in grid.items() if key not in keys}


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


def algorithms_with(catalogue: Catalogue, algorithms: list[Any], key: str) -> list[Any]:
    if not key.startswith("algorithm.strategy."):
        return algorithms

    if key.removeprefix("algorithm.strategy.") in ABOUT_THE_MODEL:
        return [name for name in algorithms if catalogue.load("algorithm", name).get("strategy")]

    def has_key(name: Any) -> bool:
        keys = flatten({"algorithm": catalogue.load("algorithm", name)})
        return any(own == key or own.startswith(f"{key}.") for own in keys)

    ours = [name for name in algorithms if not catalogue.load("algorithm", name).get("baseline")]
    return [name for name in algorithms if has_key(name)] or ours or algorithms
