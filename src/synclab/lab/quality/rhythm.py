"""Whether a few steps of an algorithm tell the time of all its steps."""

import math

from synclab.core.spec import Spec
from synclab.lab.config.components import build, spec_of
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.baselines import TorchPostLocalSGD


def rhythm_of(spec: RunSpec) -> tuple[int, int] | None:
    """The algorithm's lead-in and period in steps, or None if its steps do not repeat.

    After the lead-in, every period takes the same time. This builds the strategy, so it needs PyTorch.
    """
    strategy = build(spec.strategy_config(), "algorithm.strategy")
    stated = spec_of(strategy)
    if stated is None or not _repeats(stated):
        return None
    period = int(stated.every)
    warm_up = int(getattr(getattr(strategy, "algorithm", strategy), "warmup_steps", 0))
    if isinstance(strategy, TorchPostLocalSGD):
        # Its first round has one step.
        return warm_up + 1, period
    # The first round also sets PyTorch up.
    return max(warm_up, period), period


def _repeats(stated: Spec) -> bool:
    """Whether the algorithm exchanges at fixed steps, and waits for each exchange."""
    follows_timing = stated.auto or stated.balance or stated.has_server
    return not (follows_timing or stated.overlap) and math.isfinite(stated.every)
