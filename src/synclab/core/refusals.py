"""Checks that raise a clear error for models and optimisers that an algorithm cannot train."""

import math
from functools import partial

from torch import nn

from synclab._checks import is_a
from synclab.core.algorithm import Algorithm, Replica

_FIRST_COMPARISON = 4


def lockstep_reason(replica: Replica) -> str | None:
    """Why the optimisers do not let the replicas train alone, or None."""
    if not replica.optimizers:
        return "No torch.optim optimiser holds the parameters, so synclab cannot detect a step."
    if any(is_a(optimizer, "ZeroRedundancyOptimizer") for optimizer in replica.optimizers):
        return "ZeroRedundancyOptimizer makes the ranks share every step."
    return None


def refuse_what_needs_lockstep(algorithm: Algorithm, replica: Replica) -> None:
    """Raise if the optimiser or the model needs all ranks in every step, which the algorithm breaks."""
    spec = algorithm.spec()
    name = type(algorithm).__name__
    if not spec.auto and spec.engine != "gradient" and (reason := lockstep_reason(replica)):
        raise ValueError(f"{reason} So {name} cannot serve. Use a plain optimiser, or gradient sync.")
    if spec.unequal_steps and any(isinstance(layer, nn.SyncBatchNorm) for layer in replica.module.modules()):
        raise ValueError(
            f"Under {name} ranks take unequal numbers of steps, so SyncBatchNorm would wait for ever. "
            "Use plain BatchNorm."
        )


def refuse_what_cannot_be_elastic(algorithm: Algorithm, replica: Replica) -> None:
    if algorithm.spec().unequal_steps:
        raise ValueError(
            f"Under this {type(algorithm).__name__} ranks take unequal numbers of steps, so there is no "
            "step at which a node could join. Leave out elastic=True."
        )
    for name, layer in replica.module.named_modules():
        if isinstance(layer, nn.SyncBatchNorm):
            raise ValueError(f"{name} is a SyncBatchNorm, which cannot outlive a node. Use plain BatchNorm.")


def refuse_what_cannot_keep_own_data(algorithm: Algorithm, replica: Replica) -> None:
    if algorithm.spec().unequal_steps or not replica.shares.own_data:
        raise ValueError(
            f"This {type(algorithm).__name__} deals out the work in a way of its own, so a node would not "
            "count by its share of the data. Leave out own_data=True."
        )


def refuse_unequal_rates(replica: Replica) -> None:
    """Raise if the ranks' learning rates differ. They are compared at steps 4, 8, 16 and so on."""
    if replica.step.bit_count() != 1 or replica.step < _FIRST_COMPARISON:
        return
    groups = [group for optimizer in replica.optimizers for group in optimizer.param_groups]
    own = [float(group.get("lr") or 0) for group in groups]
    first, *others = replica.group.gather(own)
    for rank, rates in enumerate(others, start=1):
        if not all(map(partial(math.isclose, rel_tol=1e-6), first, rates)):
            raise ValueError(
                f"At step {replica.step}, the learning rates are {first} on rank 0, but {rates} on rank "
                f"{rank}, so the replicas drift apart. With own_data=True, take a schedule's length from "
                "the batches that synclab hands out, not from this node's data set."
            )
