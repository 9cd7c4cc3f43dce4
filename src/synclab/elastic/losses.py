"""Whether a batch may be cut, when the members are not DDP's ranks."""

import logging
from collections.abc import Callable
from typing import Any, Literal

from torch import nn

from synclab._tensors import is_sharded
from synclab.balance.trial import LossOf, Trial
from synclab.core.layers import has_batch_norm, sparse_layers
from synclab.core.rng_state import seeded
from synclab.core.spec import Method

Cut = Literal["mean", "sum", "assumed", "whole"]
"""The loss is a mean or a sum of the samples' terms; is taken for a mean; or needs the loader's batches."""
log = logging.getLogger("synclab")


def how_to_cut(
    method: Method, module: nn.Module, loss_of: LossOf | None, sample: Callable[[], tuple[Any, int]]
) -> Cut:
    if method.batch_weight is not None or method.reduction is not None:
        return method.reduction or "mean"
    if method.exact and has_batch_norm(module):
        return "whole"
    if loss_of is None:
        return "assumed" if method.exact else "mean"
    with seeded(0):
        verdict = Trial(module, loss_of).run(*sample())
    if verdict.reduction is None and (method.exact or verdict.fatal):
        log.warning(
            "synclab: while a node is missing, batches will move whole, which is slower. %s", verdict.reason
        )
        return "whole"
    return verdict.reduction or "mean"


def refuse_unfit(module: nn.Module) -> None:
    for name, layer in module.named_modules():
        if isinstance(layer, nn.SyncBatchNorm):
            raise ValueError(f"{name} is a SyncBatchNorm, which cannot outlive a node. Use plain BatchNorm.")
    for name in sparse_layers(module):
        raise ValueError(f"{name} has a sparse gradient, which elastic nodes cannot send. Set sparse=False.")
    if any(map(is_sharded, module.parameters())):
        raise ValueError(
            "An elastic node holds the whole model, so it cannot be sharded. Remove one of the two."
        )
