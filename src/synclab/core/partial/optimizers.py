"""What partial averaging knows of optimisers: their momentum, and the second moments of Adam's kin."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._checks import is_a
from synclab._tensors import as_real
from synclab.core.group import ReplicaGroup
from synclab.core.partial.blocks import Fragment

# Nesterov's lead is the whole of β, and lowers the largest stable rate further.
_LEAD, _MOST_MOMENTUM = 0.75, 0.95
_ADAMS = "Adam", "AdamW", "NAdam", "RAdam", "FusedAdam"
_LEAST_MOMENT = 1e-30


def momenta(optimizers: Sequence[Optimizer], parameters: Sequence[Tensor]) -> list[tuple[float, float]]:
    """Each parameter's β, and the share of its last step by which the model is to run ahead."""
    found: dict[int, tuple[float, float]] = {}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            beta = group["betas"][0] if "betas" in group else group.get("momentum")
            beta = min(float(beta or 0), _MOST_MOMENTUM)
            leads_already = group.get("nesterov") or is_a(optimizer, "NAdam")
            found |= dict.fromkeys(map(id, group["params"]), (beta, 0.0 if leads_already else _LEAD * beta))
    return [found.get(id(each), (0.0, 0.0)) for each in parameters]


def gradients(optimizer: Optimizer, parameters: Sequence[Tensor]) -> list[Tensor | None]:
    """The dense ones that it has just stepped with."""
    own = {id(each) for group in optimizer.param_groups for each in group["params"]}
    given = (each.grad if id(each) in own else None for each in parameters)
    return [None if each is None or each.is_sparse else as_real(each) for each in given]


class SecondMoments:
    """Adam divides by the size of its own gradients, and a replica's are noisier than the cluster's mean.

    Left alone, it would take smaller steps than under DDP, and would understate rare gradients, such as a
    rare word's. So each square counts only by a share, and replicas average each block's mean.
    """

    def __init__(self, optimizers: Sequence[Optimizer], parameters: Sequence[Tensor]) -> None:
        found: dict[int, tuple[Tensor, float]] = {}
        for optimizer in optimizers:
            for group in optimizer.param_groups:
                key, decay = _kind(optimizer, group)
                for each in group["params"] if key else ():
                    moment = optimizer.state.get(each, {}).get(key)
                    if isinstance(moment, Tensor) and (moment.shape, moment.device) == (
                        each.shape,
                        each.device,
                    ):
                        found[id(each)] = as_real(moment), decay
        self._moments = [found[id(each)][0] if id(each) in found else None for each in parameters]
        self._decays = [found[id(each)][1] if id(each) in found else 1.0 for each in parameters]

    def discount(self, newest: Sequence[Tensor | None], share: float) -> None:
        """As if the step that has just been taken had added only this share of each square."""
        for moment, decay, gradient in zip(self._moments, self._decays, newest, strict=True):
            if moment is not None and gradient is not None:
                less = moment.addcmul(gradient, gradient, value=(1 - decay) * (share - 1))
                # An L2 penalty makes Adam's gradient another than the one that is seen here.
                torch.maximum(less, moment.mul_(share), out=moment)

    def means(self, fragment: Fragment) -> Tensor:
        return fragment.read(self._moments).mean(dim=1, keepdim=True)

    def replace(self, fragment: Fragment, sent: Tensor, mean: Tensor, lag: int) -> None:
        """Scale each block, so that what is left of the ``sent`` means gives way to the ranks' ``mean``."""
        if (decay := min(self._decays, default=1.0) ** lag) < 1:
            rows = fragment.read(self._moments)
            now = rows.mean(dim=1, keepdim=True)
            wanted = now.sub(sent, alpha=decay).clamp_(min=0).add_(mean, alpha=decay)
            fragment.write(rows.div_(now.clamp_(min=_LEAST_MOMENT)).mul_(wanted), self._moments)


def average_states(optimizers: Sequence[Optimizer], group: ReplicaGroup) -> None:
    """Leave the ranks' optimisers alike. A parameter that some rank has never stepped starts afresh."""
    for optimizer in optimizers:
        parameters = [each for own in optimizer.param_groups for each in own["params"]]
        stepped = group.gather(
            {number for number, each in enumerate(parameters) if optimizer.state.get(each)}
        )
        tensors = {}
        for number, parameter in enumerate(parameters):
            if not all(number in each for each in stepped):
                optimizer.state.pop(parameter, None)
            for key, value in optimizer.state.get(parameter, {}).items():
                if isinstance(value, Tensor):
                    tensors[f"{number}.{key}"] = as_real(value)
        group.average_where_different(tensors)


def _kind(optimizer: Optimizer, group: dict[str, Any]) -> tuple[str | None, float]:
    if is_a(optimizer, *_ADAMS) and "betas" in group:
        return "exp_avg_sq", float(group["betas"][1])
    if is_a(optimizer, "RMSprop") and not group.get("centered", True):
        return "square_avg", group["alpha"]
    return None, 1.0
