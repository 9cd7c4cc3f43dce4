"""Opens the checkpoints of an earlier form of partial averaging, which read the optimiser's momentum."""

from synclab.core.algorithm import State
from synclab.core.partial.weights import Weights


def load_first_rule(weights: Weights, local: State) -> None:
    """Restore the lead from such a checkpoint's ``local`` state. The weights and θ are in place already.

    The weights then ran ahead by a share of the last step, which becomes the reach. An exchange in flight had
    changed neither the weights nor θ, so it is dropped, and its fragment is sent at its next turn.
    """
    if weights.lead is None:
        return
    weights.blocks.write(weights.lead.steps, slice(0, weights.blocks.count), local["step"])
    for reach, (_, share) in zip(weights.lead.reaches, local["momenta"], strict=False):
        reach.fill_(share)
