"""Models and optimisers that an algorithm cannot serve, each with its reason."""

from torch import nn

from synclab._checks import is_a
from synclab.core.algorithm import Algorithm, Replica


def lockstep_reason(replica: Replica) -> str | None:
    """Why the optimisers do not let the replicas train alone, or None."""
    if not replica.optimizers:
        return "No torch.optim optimiser holds the parameters, so no step can be heard."
    if any(is_a(optimizer, "ZeroRedundancyOptimizer") for optimizer in replica.optimizers):
        return "ZeroRedundancyOptimizer makes the ranks share every step."
    return None


def refuse_what_needs_lockstep(algorithm: Algorithm, replica: Replica) -> None:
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
