"""Chooses the least lossy method that is about as fast as any."""

from dataclasses import dataclass, replace
from typing import Any

from synclab import codecs, routes
from synclab.core.spec import Spec
from synclab.planner.prediction import predict
from synclab.planner.setting import Setting

# Predictions are no better than this, so a smaller gain does not buy a more unusual method.
MARGIN = 1.05
# From least to most lossy: steps in a round (0 for gradient sync), the codec, and the steps to a target as
# a multiple of DDP's. That is an estimate from the shipped tasks up to 32, and a guess beyond.
_LADDER = (
    (0, None, 1.0),
    (0, "int8", 1.0),
    (16, None, 1.1),
    (16, "int8", 1.1),
    (16, "int4", 1.1),
    (32, "int4", 1.2),
    (64, "int4", 1.35),
    (128, "int4", 1.6),
    (256, "int4", 2.0),
    (512, "int4", 2.5),
)
_OUTER_MOMENTUM, _MOST_OUTER_GAIN = 0.6, 2.0


@dataclass(frozen=True)
class Constraints:
    """What the user's model, loaders and backend allow."""

    lossy: bool = False
    balance: bool = True
    routes: tuple[str, ...] = ("native", "ring", "sharded_ps")
    gradient_codecs: bool = True
    adaptive_optimizer: bool = True


@dataclass(frozen=True)
class Choice:
    route: str = "native"
    codec: str | None = None
    balance: bool = False
    every: int = 0
    """0 for gradient sync. Rounds always overlap."""
    outer_lr: float = 1.0
    outer_momentum: float = 0.0

    @property
    def method(self) -> Spec:
        return Spec(
            engine="round" if self.every else "gradient",
            route=routes.resolve(self.route),
            codec=codecs.resolve(self.codec),
            balance="batch" if self.balance else None,
            every=self.every or 1,
            overlap=self.every > 0,
            momentum=self.outer_momentum > 0,
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of its algorithm that are not the defaults."""
        arguments: dict[str, Any] = {"route": self.route != "native" and self.route, "codec": self.codec}
        if self.every:
            outer = {"outer_lr": self.outer_lr != 1 and self.outer_lr, "outer_momentum": self.outer_momentum}
            rounds = {"every": self.every, "overlap": True, "balance": self.balance and "batch"}
            arguments = rounds | outer | arguments
        return {key: value for key, value in arguments.items() if value}

    @property
    def python(self) -> str:
        name = "ModelAveraging" if self.every else "BatchOrchestration" if self.balance else "GradientSync"
        return f"{name}Strategy({', '.join(f'{key}={value!r}' for key, value in self.arguments.items())})"


def choose(setting: Setting, constraints: Constraints) -> Choice:
    rungs = []
    for every, codec, steps in _LADDER if constraints.lossy else _LADDER[:1]:
        if codec is None or every or constraints.gradient_codecs:
            balances = (False, True) if constraints.balance else (False,)
            ways = [
                Choice(route, codec, balance, every) for balance in balances for route in constraints.routes
            ]
            rungs.append(
                _first_near_best({way: steps * predict(way.method, setting).seconds for way in ways})
            )
    choice, _ = _first_near_best(dict(rungs))
    if not choice.every or not constraints.adaptive_optimizer:
        return choice
    # Adam scales its step by the gradient's noise, so the mean of small-batch steps falls short of one
    # large-batch step: by √workers where noise rules, and not at all where it does not.
    gain = min(setting.workers**0.4, _MOST_OUTER_GAIN)
    return replace(choice, outer_lr=round(gain * (1 - _OUTER_MOMENTUM), 2), outer_momentum=_OUTER_MOMENTUM)


def _first_near_best(seconds: dict[Choice, float]) -> tuple[Choice, float]:
    limit = MARGIN * min(seconds.values())
    return next(entry for entry in seconds.items() if entry[1] <= limit)
