"""The pseudo-gradient of model averaging: how far a replica has moved from the agreed model θ."""

import torch
from torch import Tensor

from synclab.codecs import Codec, Layout
from synclab.routes import Route


class PseudoGradient:
    """θ − θᵢ for this rank's ``local`` tensors θᵢ, in the buffer ``flat`` with a view for each name.

    The ``trained`` tensors come first, and only they pass through a codec. ``spare`` is a buffer to reuse if
    it fits.
    """

    def __init__(
        self,
        local: dict[str, Tensor],
        theta: dict[str, Tensor],
        trained: set[str],
        spare: Tensor | None = None,
    ) -> None:
        names = sorted(local, key=lambda name: name not in trained)
        self.trained = trained
        self._layout = Layout.of({name: local[name] for name in names})
        is_double = any(tensor.dtype == torch.float64 for tensor in local.values())
        dtype = torch.float64 if is_double else torch.float32
        if spare is None or (spare.numel(), spare.dtype) != (self._layout.count, dtype):
            spare = torch.empty(
                self._layout.count, dtype=dtype, device=local[names[0]].device if names else None
            )
        self.flat = spare
        self.views = self._layout.views(self.flat) if names else {}
        for name, delta in self.views.items():
            # The rank started from θ as its own dtype rounds it. Measuring from there lets θ keep
            # updates that are too small for bf16 weights.
            start = theta[name].to(local[name]).to(theta[name].dtype)
            torch.sub(start if name in trained else finite(start), local[name].to(start.dtype), out=delta)
            if name not in trained:
                # A running statistic that has become NaN on this rank counts as unchanged.
                delta.masked_fill_(delta.isnan() & start.isnan().logical_not(), 0)

    def average(self, route: Route, codec: Codec | None, factor: Tensor | None) -> None:
        """Replace the values with their mean over the ranks. ``factor`` is this rank's ``weight_factor``."""
        if not self.views:
            return
        if factor is not None:
            self.flat.mul_(factor)
        exact = self.flat
        count = len(self.trained)
        if codec is not None and count:
            coded = Layout(self._layout.names[:count], self._layout.shapes[:count])
            codec.average(self.flat[: coded.count], coded, route)
            exact = self.flat[coded.count :]
        if exact.numel():
            route.sum(exact)
            exact.div_(route.workers)


def weight_factor(route: Route, weight: float | None, device: torch.device) -> Tensor | None:
    """This rank's weight divided by the ranks' mean weight. Every rank must give a weight, or none."""
    if weight is None:
        return None
    total = torch.full((), weight, dtype=torch.float64, device=device)
    route.sum(total[None])
    return (route.workers * weight / total).nan_to_num_(1.0)


def finite(theta: Tensor) -> Tensor:
    """θ with zeros for values that are not finite, such as a running minimum that starts at infinity."""
    return theta.nan_to_num(0.0, 0.0, 0.0)


def subtract_delta(theta: Tensor, delta: Tensor, like: Tensor) -> Tensor:
    """θ − ``delta`` for an untrained tensor, rounded if ``like`` holds integers."""
    mean = finite(theta.to(delta.device)) - delta
    return mean if like.is_floating_point() else mean.round()
