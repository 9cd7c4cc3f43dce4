"""``check``: chooses the cases that apply to a strategy, codec or route, runs them, and reports."""

import copy
import pickle
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pytorch_lightning.strategies import StrategyRegistry

import synclab
from synclab._checks import is_number, require, unknown
from synclab.codecs import Codec
from synclab.routes import Route
from synclab.testing.case import CASES, Case, Subject
from synclab.testing.processes import Ranks

for _cases in ("parts", "data", "modules", "trainers", "checkpoints"):
    import_module(f"synclab.testing.cases.{_cases}")

# A codec or a route is also tried in training, in these cases.
_IN_TRAINING = ("plain_training", "overflow_on_one_rank", "odd_parameters", "resume_from_an_epochs_end")


@dataclass(frozen=True)
class Outcome:
    """The result of one case."""

    case: str
    status: str
    """``passed``, ``failed``, or ``refused``: before the first step, with a reason, as some cases allow."""
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.status:8}{self.case}" + (f": {self.detail}" if self.detail else "")


@dataclass(frozen=True)
class Report:
    """The outcomes of all cases. It is true if none failed."""

    outcomes: tuple[Outcome, ...]

    @property
    def failed(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.status == "failed"]

    @property
    def summary(self) -> str:
        statuses = [outcome.status for outcome in self.outcomes]
        return ", ".join(f"{statuses.count(status)} {status}" for status in ("passed", "refused", "failed"))

    def __bool__(self) -> bool:
        return not self.failed

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.failed), self.summary])


def check(
    part: Any,
    *,
    exact: bool = False,
    repeatable: bool = False,
    only: str | Sequence[str] = "",
    timeout: float = 120,
    on_outcome: Callable[[Outcome], object] | None = None,
) -> Report:
    """Run the contract suite on up to three CPU ranks of this machine: ``assert check(MyCodec)``.

    Args:
        part: A strategy, codec or route: its name, its class, or a ``functools.partial`` of the class.
            The ranks must be able to import it. Codecs and routes may also be objects.
        exact: A strategy's updates must equal those of one process on the whole batch.
        repeatable: Timing does not steer the strategy, so a resumed run must equal an unbroken one.
        only: Run the cases whose names contain this, or one of these.
        timeout: Seconds after which a case counts as hung.
        on_outcome: Called as each case ends.
    """
    require(is_number(timeout) and timeout > 0, "timeout", timeout, "a number of seconds above 0")
    wanted = [only] if isinstance(only, str) else only
    plan = [
        (name, case, subject)
        for name, case, subject in _plan(_factory(part), exact, repeatable)
        if any(text in name for text in wanted)
    ]
    if not plan:
        raise ValueError(unknown("case", only, CASES))
    outcomes = []
    with (
        tempfile.TemporaryDirectory(prefix="synclab-") as folder,
        closing(Ranks(Path(folder), timeout)) as ranks,
    ):
        for name, case, subject in plan:
            outcomes.append(Outcome(name, *ranks.run(case, subject)))
            if on_outcome is not None:
                on_outcome(outcomes[-1])
    return Report(tuple(outcomes))


def _factory(part: Any) -> Callable[..., Any]:
    """A picklable function that builds the part, from any of the forms that ``check`` takes."""
    if isinstance(part, str):
        named: dict[str, Any] = {**Codec.by_name, **Route.by_name}
        for name, entry in StrategyRegistry.items():
            named[name] = partial(entry["strategy"], **entry["init_params"])
        if part not in named:
            raise ValueError(unknown("strategy, codec or route", part, named))
        part = named[part]
    factory = partial(copy.deepcopy, part) if isinstance(part, Codec | Route) else part
    require(callable(factory), "The part", part, "a name, a class, or a functools.partial of a class")
    try:
        pickle.dumps(factory)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise ValueError(f"The ranks could not import {part!r}. Define it at the top of a module.") from error
    return factory


def _plan(make: Callable[..., Any], exact: bool, repeatable: bool) -> list[tuple[str, Case, Subject]]:
    """The name, the case and the subject of each case that applies to what ``make`` builds."""
    made = make()
    if isinstance(made, Codec):
        kind = "codec"
    elif isinstance(made, Route):
        kind = "route"
    else:
        kind = "strategy"
    usable = kind != "strategy" or hasattr(made, "parallel_devices")
    require(usable, "The part", made, "a parallel strategy, a codec or a route")
    subject = Subject(make, exact, repeatable)
    plan = [(name, case, subject) for name, case in CASES.items() if case.kind == kind]
    if kind == "strategy":
        return plan
    engines: dict[str, tuple[type, dict[str, Any]]] = {
        "gradient sync": (synclab.GradientSyncStrategy, {}),
        "model averaging": (synclab.ModelAveragingStrategy, {"every": 1 if kind == "route" else 4}),
    }
    if kind == "codec":
        engines["mean fusion"] = synclab.MeanFusionStrategy, {"fusion": "delta", "sample_rate": 0.5}
    for engine, (strategy, arguments) in engines.items():
        inside = partial(_with_part, strategy, kind, make, **arguments)
        subject = Subject(inside, exact=kind == "route", repeatable=engine != "mean fusion")
        plan += [(f"{name} under {engine}", CASES[name], subject) for name in _IN_TRAINING]
    return plan


def _with_part(strategy: type, kind: str, make: Callable[[], Any], **arguments: Any) -> Any:
    """A strategy that uses a new instance of the codec or route under test."""
    return strategy(**{kind: make()}, **arguments)
