"""``Auto``'s choice: DDP's updates where they are about as fast as anything, and else a lossy method."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from synclab import codecs, routes
from synclab.core.spec import Spec
from synclab.planner.prediction import predict
from synclab.planner.setting import Setting
from synclab.planner.steps import guessed_step_ratio

MARGIN = 1.05
"""The factor by which a more unusual method must be predicted faster. Predictions are no more exact."""


@dataclass(frozen=True)
class Constraints:
    """What the user's model, loaders and backend allow."""

    lossy: bool = False
    balance: bool = True
    routes: tuple[str, ...] = ("native", "ring", "sharded_ps")
    lockstep_reason: str | None = None
    """Why the replicas cannot safely train alone, if they cannot."""
    codecs: tuple[str, ...] = ("int8", "int4")
    """The codecs for gradient sync where partial averaging is ruled out, with the strongest last."""


@dataclass(frozen=True)
class Choice:
    """An algorithm and its arguments, in plain values. The defaults are DDP's updates.

    Checkpoints store the fields under their names. ``every`` and the outer step stand for model averaging,
    which only checkpoints of release 8528d6f ask for.
    """

    route: str = "native"
    codec: str | None = None
    balance: bool = False
    every: int = 0
    outer_lr: float = 1.0
    outer_momentum: float = 0.0
    partial: bool = False
    accelerate: bool = True

    @property
    def method(self) -> Spec:
        """The description from which its costs are predicted."""
        engine: Literal["gradient", "round", "partial"] = "gradient"
        if self.partial:
            engine = "partial"
        elif self.every:
            engine = "round"
        return Spec(
            engine=engine,
            route=routes.resolve(self.route),
            codec=codecs.resolve(self.codec),
            balance="batch" if self.balance else None,
            every=self.every or 1,
            overlap=self.partial or self.every > 0,
            momentum=self.outer_momentum > 0,
            follows_link=self.partial,
            offload=self.partial,
            accelerate=self.accelerate,
        )

    @property
    def arguments(self) -> dict[str, object]:
        """The arguments of its algorithm that differ from the defaults."""
        arguments: dict[str, object] = {}
        if self.every:
            arguments["every"] = self.every
            arguments["overlap"] = True
        if self.every or self.partial:
            if self.balance:
                arguments["balance"] = "batch"
            if self.outer_lr != 1:
                arguments["outer_lr"] = self.outer_lr
            if self.outer_momentum:
                arguments["outer_momentum"] = self.outer_momentum
        if self.route != "native":
            arguments["route"] = self.route
        if self.codec:
            arguments["codec"] = self.codec
        if not self.accelerate:
            arguments["accelerate"] = False
        return arguments

    @property
    def python(self) -> str:
        """The expression for the Lightning strategy that does the same."""
        if self.partial:
            name = "PartialAveraging"
        elif self.every:
            name = "ModelAveraging"
        elif self.balance:
            name = "BatchOrchestration"
        else:
            name = "GradientSync"
        arguments = ", ".join(f"{key}={value!r}" for key, value in self.arguments.items())
        return f"{name}Strategy({arguments})"


def choose(setting: Setting, constraints: Constraints) -> Choice:
    """The most ordinary choice that is predicted to reach DDP's quality within ``MARGIN`` of the soonest."""
    balances = (False, True) if constraints.balance else (False,)
    choices = [Choice(route, balance=balance) for balance in balances for route in constraints.routes]
    if constraints.lossy and setting.workers > 1:
        for lossy in lossy_ways(constraints, setting.holds):
            choices += [replace(lossy, balance=balance) for balance in balances]
    return first_near_best({choice: _seconds(choice, setting) for choice in choices})


def lossy_ways(constraints: Constraints, fits: Callable[[Spec], bool]) -> list[Choice]:
    """The lossy choices, of which the last sends least.

    If the replicas must stay identical, those are the codecs that fit the memory. Otherwise it is partial
    averaging, without acceleration if memory is short.
    """
    if constraints.lockstep_reason is not None:
        coded = [Choice(codec=name) for name in constraints.codecs]
        return [way for way in coded if fits(way.method)]
    # Without acceleration it needs about DDP's memory, so nothing would be gained by refusing it.
    return [Choice(partial=True, accelerate=fits(Choice(partial=True).method))]


def _seconds(choice: Choice, setting: Setting) -> float:
    """The predicted time in which ``choice`` makes the progress of one step of DDP."""
    step = predict(choice.method, setting)
    return step.seconds * guessed_step_ratio(choice.method, step.every, setting.workers, setting)


Option = TypeVar("Option")


def first_near_best(seconds: dict[Option, float]) -> Option:
    """The first option whose time is within ``MARGIN`` of the least."""
    limit = MARGIN * min(seconds.values())
    return next(option for option in seconds if seconds[option] <= limit)
