"""What partial averaging knows of optimisers: their momentum, and the second moments of Adam's kin."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab._checks import is_a
from synclab._tensors import as_real
from synclab._upstream import maximum_each, multiply_each, plus_products
from synclab.core.group import ReplicaGroup
from synclab.core.partial.blocks import Fragment

_MOST_MOMENTUM = 0.95
_ADAMS = "Adam", "AdamW", "NAdam", "RAdam", "FusedAdam"
_LEAST_MOMENT, _TENSORS_AT_ONCE = 1e-30, 32


def momenta(optimizers: Sequence[Optimizer], parameters: Sequence[Tensor]) -> list[tuple[float, float]]:
    """Each parameter's β, and the share of its last step by which the model is to run ahead: Nesterov's."""
    found: dict[int, tuple[float, float]] = {}
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            beta = group["betas"][0] if "betas" in group else group.get("momentum")
            beta = min(float(beta or 0), _MOST_MOMENTUM)
            leads_already = group.get("nesterov") or is_a(optimizer, "NAdam")
            found |= dict.fromkeys(map(id, group["params"]), (beta, 0.0 if leads_already else beta))
    return [found.get(id(each), (0.0, 0.0)) for each in parameters]


def reals(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For use without autograd."""
    return [torch.view_as_real(each) if each.is_complex() else each for each in tensors]


def gradients(optimizer: Optimizer, parameters: Sequence[Tensor]) -> list[Tensor | None]:
    """The dense ones that it has just stepped with."""
    own = {id(each) for group in optimizer.param_groups for each in group["params"]}
    given = (each.grad if id(each) in own else None for each in parameters)
    return [None if each is None or each.is_sparse else reals([each])[0] for each in given]


def discount_squares(optimizer: Optimizer, share: float) -> None:
    """As if the step that Adam has just taken had added only this share of each square to its moments.

    Adam divides by the size of its own gradients, and a replica's are noisier than the cluster's mean. Left
    alone, it would take smaller steps than under DDP.
    """
    for found, decay in _second_moments(optimizer):
        stepped = [(moment, each.grad) for each, moment in found if each.grad is not None]
        for first in range(0, len(stepped), _TENSORS_AT_ONCE):
            moments, newest = map(reals, zip(*stepped[first : first + _TENSORS_AT_ONCE], strict=True))
            less = plus_products(moments, newest, newest, value=(1 - decay) * (share - 1))
            # Under an L2 penalty Adam saw another gradient, and its moment must not turn negative.
            multiply_each(moments, share)
            maximum_each(moments, less)


class SecondMoments:
    """Replicas average each block's mean, or each would understate rare gradients, such as a rare word's."""

    def __init__(self, optimizers: Sequence[Optimizer], parameters: Sequence[Tensor]) -> None:
        groups = [group for optimizer in optimizers for group in _second_moments(optimizer)]
        found = {id(each): reals([moment])[0] for pairs, _ in groups for each, moment in pairs}
        self._moments = [found.get(id(each)) for each in parameters]
        self._decay = min((decay for _, decay in groups), default=1.0)

    def means(self, fragment: Fragment) -> Tensor:
        return fragment.read(self._moments).mean(dim=1, keepdim=True)

    def replace(self, fragment: Fragment, sent: Tensor, mean: Tensor, lag: int) -> None:
        """Scale each block, so that what is left of the ``sent`` means gives way to the ranks' ``mean``."""
        if (decay := self._decay**lag) < 1:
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


def _second_moments(optimizer: Optimizer) -> Iterator[tuple[list[tuple[Tensor, Tensor]], float]]:
    """For each group: its parameters with their moments, and the moments' decay."""
    adam, rmsprop = is_a(optimizer, *_ADAMS), is_a(optimizer, "RMSprop")
    for group in optimizer.param_groups:
        if adam and "betas" in group:
            key, decay = "exp_avg_sq", group["betas"][1]
        elif rmsprop and not group.get("centered", True):
            key, decay = "square_avg", group["alpha"]
        else:
            continue
        pairs = [(each, optimizer.state.get(each, {}).get(key)) for each in group["params"]]
        yield [pair for pair in pairs if _is_like(*pair)], float(decay)


def _is_like(parameter: Tensor, moment: Any) -> bool:
    """Others' optimisers may keep theirs quantised, factored, or on the host."""
    return type(moment) is Tensor and moment.shape == parameter.shape and moment.device == parameter.device
