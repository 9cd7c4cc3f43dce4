"""The few numbers that travel with each exchange, from which all ranks draw the same conclusions."""

import math
from dataclasses import dataclass, fields

import torch
from torch import Tensor

from synclab._tensors import on_device
from synclab.balance.solver import Floats
from synclab.core.partial.blocks import WIDTH

# Only sums travel. A mean of high powers is close to the greatest time, and of negative ones to the least.
_POWER = 8
_LARGEST_RATIO = 100.0


@dataclass(frozen=True)
class Summary:
    """The sum of all ranks' reports. A square is that of a fragment's length, averaged over the ranks."""

    step_seconds: float
    """About the slowest rank's."""
    exchange_seconds: float
    """About that of the last rank to begin, which waited for the link alone. Of a swap, the sites' mean."""
    sent_square: float
    mean_square: float
    error_square: float
    """Of what rounding left behind."""
    weights_square: float
    drift_loss: float
    """How far the replicas' loss is above that of their mean."""
    jumps: float
    """Above 0 if some rank's weights have been replaced."""
    overwrites: float
    """Above 0 if some rank's optimiser overwrites the weights."""
    coding_seconds: float = 0.0
    """That a block takes from a rank's training, on average."""

    @classmethod
    def of(cls, sums: list[float], unit: float, *, is_swap: bool = False) -> "Summary":
        """From the first value of each summed block. ``unit`` is the one that the reports were made with."""
        step, exchange, *others = (number if math.isfinite(number) else 0.0 for number in sums)
        exchange_seconds = unit * exchange ** (1 if is_swap else -1 / _POWER) if exchange > 0 else 0.0
        return cls(unit * max(step, 0.0) ** (1 / _POWER), exchange_seconds, *others)

    @classmethod
    def of_shards(cls, table: Floats) -> "Summary":
        """Of the whole model, from a row of fields for each of a node's shards."""
        names = [each.name for each in fields(cls)]
        times = dict(zip(names, table.max(axis=0).tolist(), strict=True))
        sums = dict(zip(names, table.sum(axis=0).tolist(), strict=True))
        return cls(**{name: times[name] if name.endswith("_seconds") else sums[name] for name in names})


REPORT_BLOCKS = len(fields(Summary))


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
    """Where two sites swap their sums: this rank's share in the mean of their times.

    The site that begins later waits for less than the link takes, and the other for as much more.
    """
    squares: Tensor | None = None
    """Of what was sent, the mean, the error and the weights."""

    def blocks(self, weight: float, ranks: int, unit: float, like: Tensor) -> Tensor:
        """A block of equal values for each number, which the quantiser keeps to the precision of bf16.

        ``unit`` is a time that is the same on all ranks, and near those that are reported.
        """
        step = _power(self.step_seconds / unit, _POWER) / ranks
        exchange = _power(self.exchange_seconds / unit, -_POWER) / ranks
        if self.share_in_swap is not None:
            exchange = self.share_in_swap * self.exchange_seconds / unit
        coding = self.coding_seconds / ranks
        from_host = on_device([step, exchange, self.overwrites, coding], like.dtype, like.device)
        numbers = [
            from_host[:2],
            like.new_zeros(4) if self.squares is None else weight * self.squares,
            weight * self.drift_loss[None],
            self.has_jumped.to(like, non_blocking=True)[None],
            from_host[2:],
        ]
        return torch.cat(numbers)[:, None].repeat(1, WIDTH)


def _power(ratio: float, exponent: int) -> float:
    """0 for a time that has not been measured."""
    return float(min(max(ratio, 1 / _LARGEST_RATIO), _LARGEST_RATIO) ** exponent) if ratio else 0.0
