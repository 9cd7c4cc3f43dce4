"""Splits a global batch into the ranks' shares, within the limits that memory and the model set.

``solver.split`` solves the min–max program. This chooses the bounds that it is given, for ``BatchSizes``.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synclab.balance.solver import Floats, split

# Micro-batches change BatchNorm's statistics, so they must be faster by this factor than shares that fit.
_MICRO_BATCH_GAIN = 1.1
# A careless squeeze() fails on a batch of one sample, so a share of one must be faster by this factor.
_SINGLE_SAMPLE_GAIN = 1.1


@dataclass(frozen=True)
class ShareLimits:
    """The constraints on the ranks' shares. Each array has one entry for each rank."""

    batch_size: int
    """The loader's batch size."""
    caps: Floats
    """The most samples that fit the device at once."""
    floors: Floats
    """The share below which the rank is no faster."""
    least_fractions: Floats
    """The fraction of the global batch that the rank must get, up to an equal share."""
    lockstep: NDArray[np.int64]
    """A row for each set of ranks that must get equal shares."""
    allows_single_samples: bool
    may_exceed_caps: bool
    """Whether to use micro-batches for speed. They are always used if the caps cannot hold the batch."""

    def split(self, samples: int, slopes: Floats, overheads: Floats) -> list[int]:
        """The shares of ``samples`` with which ranks that take slope × share + overhead finish soonest."""
        workers = len(self.caps)
        # BatchNorm cannot train on one sample, so a short last batch goes to the fastest ranks, in pairs.
        takers = np.argsort(slopes + overheads, kind="stable")[: samples // 2]
        if 0 < len(takers) < workers and self.batch_size > 1 and self.caps[takers].min() > 2:
            shares = np.zeros(workers, int)
            shares[takers] = 2
            shares[takers[0]] += samples % 2
            return list(map(int, shares))
        at_least_two = self._split_from(2, samples, slopes, overheads)
        if not self.allows_single_samples or min(at_least_two) != 2:
            return at_least_two
        at_least_one = self._split_from(1, samples, slopes, overheads)
        gain = (slopes * at_least_two + overheads).max() / (slopes * at_least_one + overheads).max()
        return at_least_one if gain > _SINGLE_SAMPLE_GAIN else at_least_two

    def _split_from(self, least_share: int, samples: int, slopes: Floats, overheads: Floats) -> list[int]:
        """The best shares of ``least_share`` or more: within the caps, or beyond them if that pays."""
        least = self._lower_bounds(least_share, samples)
        fitting = None
        if self.caps.sum() >= samples:
            fitting = self._solve(samples, slopes, overheads, self.caps, least)
            if not self.may_exceed_caps or not (fitting >= self.caps).any():
                return fitting
        uncapped = self._solve(samples, slopes, overheads, np.full(len(self.caps), math.inf), least)
        # Each micro-batch pays the overhead again.
        seconds = (slopes * uncapped + overheads * np.ceil(uncapped / self.caps)).max()
        if fitting is None or _MICRO_BATCH_GAIN * seconds < (slopes * fitting + overheads).max():
            return uncapped
        return fitting

    def _lower_bounds(self, least_share: int, samples: int) -> Floats:
        """The least share of each rank. The floors count only if there are samples enough for all of them."""
        equal_share = samples // len(self.caps)
        for_all = int(min(least_share, equal_share, self.caps.min()))
        wanted = np.minimum((self.least_fractions * samples).round(), np.minimum(equal_share, self.caps))
        least: Floats = np.maximum(for_all, wanted)
        with_floors: Floats = np.maximum(least, self.floors)
        return with_floors if with_floors.sum() <= samples else least

    def _solve(
        self, samples: int, slopes: Floats, overheads: Floats, caps: Floats, least: Floats
    ) -> list[int]:
        """Solve for the first rank of each lockstep set, and give the others of its set the same share."""
        firsts = self.lockstep[:, 0]
        set_size = self.lockstep.shape[1]
        solved = split(samples // set_size, slopes[firsts], overheads[firsts], caps[firsts], least[firsts])
        shares = np.zeros(len(caps), int)
        shares[self.lockstep] = np.array(solved)[:, None]
        return list(map(int, shares))
