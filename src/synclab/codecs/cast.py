"""The fp16 and bf16 codecs, which cast each value to two bytes."""

from typing import ClassVar

import torch
from torch import Tensor

from synclab.codecs.base import Codec, Layout, stretches
from synclab.kernels.availability import can_fuse
from synclab.routes.base import Cost, Route


class Cast(Codec):
    """Base of the codecs that cast to a 16-bit ``dtype``, in which the route then sums."""

    dtype: ClassVar[torch.dtype]
    seconds_per_value = 5e-9
    extra_models = 1.5
    dense = True

    def exchange(self, values: Tensor, error: Tensor, layout: Layout, route: Route) -> None:
        # Each rank sends its share of the mean, capped so that the rounded sum cannot overflow.
        limit = torch.finfo(self.dtype).max / (2 * route.workers)
        narrow = torch.empty_like(values, dtype=self.dtype)
        if can_fuse(values, error):
            from synclab.kernels.codecs_triton import cast

            cast(values, error, narrow, route.workers, limit)
        else:
            _cast(values, error, narrow, route.workers, limit)
        route.sum(narrow)
        values.copy_(narrow)

    def cost(self, layout: Layout, route: Route, workers: int) -> Cost:
        return route.sum_cost(2 * layout.count, workers)


class FP16(Cast, name="fp16"):
    """Sends 2 bytes a value, in IEEE half precision, capped so that the sum cannot overflow."""

    dtype = torch.float16


class BF16(Cast, name="bf16"):
    """Sends 2 bytes a value, in bfloat16: fp32's range, with less precision than fp16."""

    dtype = torch.bfloat16


def _cast(values: Tensor, error: Tensor, narrow: Tensor, workers: int, limit: float) -> None:
    """Write a worker's share of ``values + error`` into ``narrow``, and what that loses into ``error``."""
    for part in stretches(values):
        wanted = error[part].add_(values[part])
        share = torch.div(wanted, workers, out=values[part]).clamp_(-limit, limit)
        # Zero times infinity is NaN, so the cap does not hide an overflow from the loss scaler.
        narrow[part] = share.add_(wanted, alpha=0)
        wanted.sub_(share.copy_(narrow[part]), alpha=workers)
