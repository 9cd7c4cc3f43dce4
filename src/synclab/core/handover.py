"""What a node that joins gets from one that trains."""

from typing import Any

from torch import Tensor
from torch.optim import Optimizer

from synclab._tensors import copied_to
from synclab.core.algorithm import Algorithm, Handover, State
from synclab.groups.sites import Links
from synclab.net.values import plain_entries


def job_state(algorithm: Algorithm, *, with_optimizers: bool) -> Handover:
    """All ranks that hold the state call this. It refers to their tensors, and copies none."""
    replica = algorithm.replica
    weights, shared = algorithm.hand_over()
    codec = algorithm.spec().codec
    rest = {
        "algorithm": shared,
        "step": replica.step,
        "trained": list(replica.parameters()),
        "settings": [_settings_of(optimizer) for optimizer in replica.optimizers],
        "optimizers": [each.state_dict() for each in replica.optimizers] if with_optimizers else None,
        "scaler": replica.scaler and replica.scaler.state_dict(),
        # Such as PowerSGD's bases. The errors are each rank's own.
        "codec": codec and codec.state_dict() | {"errors": {}},
        "shares": replica.shares.hand_over(),
        "links": replica.group.links and replica.group.links.state_dict(),
    }
    return Handover(weights, rest)


def take_up(algorithm: Algorithm, weights: dict[str, Tensor], rest: State) -> None:
    """Nothing of this rank's own state remains, so it cannot bring an old model back."""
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
        _set_settings(optimizer, rest["settings"][number])
        if rest["optimizers"] is not None:
            optimizer.load_state_dict(rest["optimizers"][number])
    if replica.scaler is not None and rest["scaler"]:
        replica.scaler.load_state_dict(rest["scaler"])
    replica.group.links = rest["links"] and Links.load(rest["links"])
    algorithm.join(rest["algorithm"])
    if (codec := algorithm.spec().codec) is not None:
        codec.load_state_dict(copied_to(replica.group.device, rest["codec"]))
    replica.shares.join(rest["shares"])
    replica.edits.load_state_dict({})


def _settings_of(optimizer: Optimizer) -> list[State]:
    """Its rates and the like."""
    groups = optimizer.param_groups
    return [plain_entries({key: group[key] for key in group if key != "params"}) for group in groups]


def _set_settings(optimizer: Optimizer, settings: list[dict[str, Any]]) -> None:
    if len(settings) != len(optimizer.param_groups):
        raise RuntimeError(
            "The job's optimiser has gained parameter groups since it started, so this node cannot join. "
            "Make all groups at the start; they may hold frozen parameters."
        )
    for own, theirs in zip(optimizer.param_groups, settings, strict=True):
        for key, value in theirs.items():
            is_tensor = isinstance(value, Tensor) and isinstance(own.get(key), Tensor)
            own[key] = value.to(own[key]) if is_tensor else value
