"""The timings and norms that travel with each exchange of partial averaging, in a few extra blocks.

Each rank sends a ``Report``, and all receive their sum as a ``Summary``. So all ranks make the same plans and
the same k, without any message of their own.
"""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from synclab._tensors import on_device
from synclab.balance.solver import Floats
from synclab.core.partial.blocks import WIDTH

# An all-reduce gives only sums. A mean of the times to this power stands in for their maximum, and a mean of
# the times to its negative for their minimum.
_POWER = 8
# Times are clipped to within this factor of their unit, so that those powers do not overflow.
_LARGEST_RATIO = 100.0


@dataclass(frozen=True)
class Summary:
    """The sum of all ranks' reports. The squares are squared norms over one fragment, weighted by w."""

    step_seconds: float
    """About the slowest rank's time for a step."""
    exchange_seconds: float
    """About the shortest time for an exchange, which is that of the rank that waited for no other."""
    sent_square: float
    """Σ w |q|²."""
    mean_square: float
    """|d|²."""
    error_square: float
    """The squared norm of what rounding left behind."""
    weights_square: float
    """|θ|²."""
    drift_loss: float
    """How far the replicas' loss is above that of their mean."""
    jumps: float
    """Above 0 if the loop has replaced some rank's weights, as by loading a checkpoint."""
    overwrites: float
    """Above 0 if some rank's optimiser overwrites the weights."""
    coding_seconds: float = 0.0
    """The time that coding one block takes from training, on average over the ranks."""
    swap_seconds: float = 0.0
    """Only where two sites swap their sums: the mean of their times for an exchange."""

    @classmethod
    def of(cls, sums: list[float], unit: float) -> "Summary":
        """Decode the summed numbers of the reports. ``unit`` is the one given to ``Report.blocks``."""
        step, exchange, *others = (number if math.isfinite(number) else 0.0 for number in sums)
        exchange_seconds = unit * exchange ** (-1 / _POWER) if exchange > 0 else 0.0
        return cls(unit * max(step, 0.0) ** (1 / _POWER), exchange_seconds, *others)

    @classmethod
    def of_shards(cls, table: Floats) -> "Summary":
        """Combine a row of fields from each shard: the longest times, and the sums of the rest."""
        names = [field.name for field in fields(cls)]
        times = dict(zip(names, table.max(axis=0).tolist(), strict=True))
        sums = dict(zip(names, table.sum(axis=0).tolist(), strict=True))
        return cls(**{name: times[name] if name.endswith("_seconds") else sums[name] for name in names})


REPORT_BLOCKS = len(fields(Summary)) - 1
"""The blocks that a report adds to an exchange: one for each number. ``swap_seconds`` takes one more."""


@dataclass
class Report:
    """One rank's part of a ``Summary``. Tensors stay on the device, so that the host need not wait."""

    drift_loss: Tensor
    has_jumped: Tensor
    overwrites: bool
    step_seconds: float = 0.0
    exchange_seconds: float = 0.0
    coding_seconds: float = 0.0
    share_in_swap: float | None = None
    """Where two sites swap their sums: this rank's share in the mean of their times."""
    squares: Tensor | None = None
    """The squared norms of q, d, the rounding error and θ in an earlier exchange."""

    def blocks(self, weight: float, ranks: int, unit: float, like: Tensor) -> Tensor:
        """A block of equal values for each number, which the quantiser keeps to the precision of bf16.

        ``unit`` is a time that is the same on all ranks, and near those that are reported.
        """
        step = _power(self.step_seconds / unit, _POWER) / ranks
        exchange = _power(self.exchange_seconds / unit, -_POWER) / ranks
        coding = self.coding_seconds / ranks
        swap = [] if self.share_in_swap is None else [self.share_in_swap * self.exchange_seconds]
        from_host = on_device([step, exchange, self.overwrites, coding, *swap], like.dtype, like.device)
        numbers = [
            from_host[:2],
            like.new_zeros(4) if self.squares is None else weight * self.squares,
            weight * self.drift_loss[None],
            self.has_jumped.to(like, non_blocking=True)[None],
            from_host[2:],
        ]
        return torch.cat(numbers)[:, None].repeat(1, WIDTH)


def _power(ratio: float, exponent: int) -> float:
    """``ratio``, clipped, to the power ``exponent``. A time that has not been measured is 0, and stays so."""
    return float(min(max(ratio, 1 / _LARGEST_RATIO), _LARGEST_RATIO) ** exponent) if ratio else 0.0
