"""The statistics that partial averaging keeps of the replicas' drift, from the ranks' reports.

They give the boost its k, the replicas their pace, and the user a bound on the final loss.
"""

import math
from dataclasses import dataclass

from synclab.core.partial.report import Summary

FASTEST_FORGETTING = 0.3
"""The largest share of the moving sums that one exchange replaces."""
# The spread beyond which the pace falls: replicas that are further apart gain less than they lose.
_WIDEST_SPREAD = 0.2
# The pace never falls below this.
_LEAST_PACE = 0.5
# Below this pace, the user is told that the replicas have been slowed.
_NOTABLE_PACE = 0.9
# The bound on the final loss above DDP's, as a multiple of the drift loss. It is empirical, not proven.
_BOUND_FACTOR = 2.5
# The averages of each weight before there is a bound. Until then, a replica has trained much as it would
# alone.
_LEAST_PASSES = 6


@dataclass
class Observations:
    """Running statistics that are the same on all ranks. Checkpoints store the fields under their names.

    The squares are moving sums, over about one pass through the model, of Σ w |q|², |d|² and |θ|².
    """

    sent_square: float = 0.0
    mean_square: float = 0.0
    weights_square: float = 0.0
    summed_drift_loss: float = 0.0
    steps: int = 0
    passes: float = 0.0
    """How often each weight has been averaged."""
    pace: float = 1.0
    """The share of its optimiser's step that a replica takes."""
    is_mixed: bool = False
    """Whether sites average inside themselves, which hides most of the drift that the bound goes by."""

    def add(self, summary: Summary, steps: int, share_of_model: float, *, may_slow: bool) -> None:
        """Add the summary of an exchange that stands for ``steps`` steps and carried ``share_of_model``.

        With ``may_slow``, it also moves the pace towards the one that keeps the spread at its limit.
        """
        self.steps += steps
        self.passes += share_of_model
        self.summed_drift_loss += steps * summary.drift_loss
        if not summary.mean_square:
            return
        kept = 1 - min(FASTEST_FORGETTING, share_of_model)
        self.sent_square = kept * self.sent_square + summary.sent_square
        self.mean_square = kept * self.mean_square + summary.mean_square
        self.weights_square = kept * self.weights_square + summary.weights_square
        if may_slow and self.spread:
            wanted = self.pace * (_WIDEST_SPREAD / self.spread) ** (share_of_model / 2)
            self.pace = min(max(wanted, _LEAST_PACE), 1.0)

    @property
    def shortening(self) -> float:
        """k, a replica's move over the mean move: 1 if all move alike, and √M if M move at random."""
        return math.sqrt(max(self.sent_square / self.mean_square, 1.0)) if self.mean_square else 1.0

    @property
    def spread(self) -> float:
        """The replicas' root-mean-square distance from their mean, as a share of the weights' norm."""
        drift_square = max(self.sent_square - self.mean_square, 0.0)
        return math.sqrt(drift_square / self.weights_square) if self.weights_square else 0.0

    @property
    def is_slowed(self) -> bool:
        return self.pace < _NOTABLE_PACE

    @property
    def loss_bound(self) -> float:
        """How far above DDP's the final loss is expected to be, at most. Infinite until that is known."""
        is_known = self.passes >= _LEAST_PASSES and not self.is_mixed
        return _BOUND_FACTOR * self.drift_loss if is_known else math.inf

    @property
    def drift_loss(self) -> float:
        """How far the replicas' loss has been from that of their mean, on average.

        It lies above where the ranks have like data, and below where each has learnt a kind of its own.
        """
        return abs(self.summed_drift_loss) / max(self.steps, 1)
