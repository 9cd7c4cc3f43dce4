"""Collects the state that a node needs to join an elastic job, and loads it on that node."""

from torch import Tensor

from synclab._tensors import copied_to
from synclab.core.algorithm import Algorithm, Handover, State
from synclab.core.stored_optimizers import set_settings, settings_of, state_holder
from synclab.groups.sites import Links


def job_state(algorithm: Algorithm, *, with_optimizers: bool) -> Handover:
    """The weights, and the state of the algorithm, optimisers, codec and shares. No tensor is copied.

    All members call this, since ``Algorithm.hand_over`` may use collectives.
    """
    replica = algorithm.replica
    weights, shared = algorithm.hand_over()
    codec = algorithm.spec().codec
    rest = {
        "algorithm": shared,
        "step": replica.step,
        "trained": list(replica.parameters()),
        "settings": [settings_of(optimizer) for optimizer in replica.optimizers],
        "optimizers": [state_holder(optimizer).state_dict() for optimizer in replica.optimizers]
        if with_optimizers
        else None,
        "scaler": replica.scaler and replica.scaler.state_dict(),
        # The codec's shared state, such as PowerSGD's bases. Its errors belong to each rank.
        "codec": None if codec is None else codec.state_dict() | {"errors": {}},
        "shares": replica.shares.hand_over(),
        "links": replica.group.links and replica.group.links.state_dict(),
    }
    return Handover(weights, rest)


def load_job_state(algorithm: Algorithm, weights: dict[str, Tensor], rest: State) -> None:
    """Replace all of this rank's state with what ``job_state`` gave on the leader."""
    replica = algorithm.replica
    replica.step = rest["step"]
    replica.module.zero_grad()
    trained = set(rest["trained"])
    for name, parameter in replica.named_parameters().items():
        parameter.requires_grad_(name in trained)
    own = replica.tensors()
    for name in weights.keys() & own.keys():
        own[name].copy_(weights[name])
    for number, optimizer in enumerate(replica.optimizers):
        settings = rest["settings"][number]
        if len(settings) != len(optimizer.param_groups):
            raise RuntimeError(
                "The job's optimiser has gained parameter groups since it started, so this node cannot join. "
                "Make all groups at the start; they may hold frozen parameters."
            )
        set_settings(optimizer, settings)
        if rest["optimizers"] is not None:
            state_holder(optimizer).load_state_dict(rest["optimizers"][number])
    if replica.scaler is not None and rest["scaler"]:
        replica.scaler.load_state_dict(rest["scaler"])
    replica.group.links = rest["links"] and Links.load(rest["links"])
    algorithm.join(rest["algorithm"])
    if (codec := algorithm.spec().codec) is not None:
        codec.load_state_dict(copied_to(replica.group.device, rest["codec"]))
    replica.shares.join(rest["shares"])
    replica.edits.load_state_dict({})
