"""The gradient engine: workers meet at every step."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from synclab._upstream import detach_reducer
from synclab.codecs import Codec, Layout
from synclab.routes import BML, Native, Route
from synclab.strategies.common.lane import Lane
from synclab.strategies.faults.guarded import Guarded

_SPARSE = (
    "{} has a sparse gradient, which only the native route without a codec can send. "
    "Build the layer with sparse=False."
)


class GradientSync(Guarded):
    """Averages gradients at every step, bucket by bucket, while the backward pass goes on.

    Without a codec the updates are stock DDP's. If an exchange fails, ``backward`` raises its error.

    Args:
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        **ddp_arguments: Passed on to ``DDPStrategy``.
    """

    _engine_name = "gradient"
    _syncs_gradients = True
    """An engine that goes on in rounds turns this off."""

    def __init__(
        self, *, route: str | Route = "native", codec: str | Codec | None = None, **ddp_arguments: Any
    ) -> None:
        super().__init__(route=route, codec=codec, **ddp_arguments)
        self._lane: Lane | None = None
        self._names: dict[Tensor, str] = {}
        self._trainable: list[bool] = []
        self._loss_scale: Tensor | None = None
        self._buckets: list[tuple[str, ...]] = []
        self._resumed_buckets: list[tuple[str, ...]] = []

    def configure_ddp(self) -> None:
        if self._codec is not None or not isinstance(self._route, Native):
            for name, layer in self._module.named_modules():
                if (
                    isinstance(layer, nn.Embedding | nn.EmbeddingBag)
                    and layer.sparse
                    and layer.weight.requires_grad
                ):
                    raise ValueError(_SPARSE.format(name))
        super().configure_ddp()
        assert isinstance(self.model, DistributedDataParallel)
        self._names = {parameter: name for name, parameter in self._module.named_parameters()}
        self._trainable = [parameter.requires_grad for parameter in self._names]
        self.model.register_comm_hook(None, self._average)

    def on_train_batch_start(self, batch: Any, batch_idx: int) -> None:
        super().on_train_batch_start(batch, batch_idx)
        # DDP fixes its parameters when it wraps the model, and would let an unfrozen layer drift apart.
        if any(p.requires_grad and not was for p, was in zip(self._names, self._trainable, strict=True)):
            self._unwrap()
            self.configure_ddp()

    def pre_backward(self, closure_loss: Tensor) -> None:
        super().pre_backward(closure_loss)
        scaler = getattr(self.precision_plugin, "scaler", None)
        if scaler is not None and self._codec is not None and self._syncs_gradients:
            # get_scale() would wait for the GPU.
            self._loss_scale = scaler.scale(torch.ones((), device=self.root_device))

    def teardown(self) -> None:
        self._forget_buckets()
        super().teardown()

    def _unwrap(self) -> None:
        assert isinstance(self.model, DistributedDataParallel)
        detach_reducer(self.model)
        self.model = self._module
        self._forget_buckets()

    def _forget_buckets(self) -> None:
        if self._lane is not None:
            self._lane.close()
        self._lane, self._names, self._trainable = None, {}, []
        self._buckets, self._resumed_buckets = [], []

    def _average(self, _state: None, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        flat, route, codec, loss_scale = bucket.buffer(), self._route, self._codec, self._loss_scale
        if codec is None and isinstance(route, Native):
            return route.start_sum(flat.div_(route.workers))
        self._lane = self._lane or Lane(self.root_device, threaded=route.blocks_host)
        parameters = bucket.parameters()
        if flat.is_sparse:
            raise RuntimeError(_SPARSE.format(self._names[parameters[0]]))
        if codec is None:
            return self._lane.submit(lambda: route.sum(flat.div_(route.workers)), flat)
        layout = Layout(tuple(self._names[p] for p in parameters), tuple(map(_real_shape, parameters)))
        self._buckets[bucket.index() :] = [layout.names]
        # DDP starts with other buckets than it settles on, and a codec's rounding depends on them.
        earlier = [names for names in self._resumed_buckets if set(names) <= set(layout.names)]
        if bucket.is_last():
            self._resumed_buckets = []
        if sum(map(len, earlier)) == len(layout.names):
            return self._lane.submit(
                lambda: _average_in_parts(earlier, codec, flat, layout, route, loss_scale), flat
            )
        return self._lane.submit(lambda: codec.average(flat, layout, route, loss_scale), flat)

    def _rank_state(self) -> dict[str, Any]:
        return {**super()._rank_state(), "buckets": self._buckets}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        super()._load_state(shared, own)
        self._resumed_buckets = list(own.get("buckets", ()))


class BMLSync(GradientSync):
    """Gradient sync by BML, on a BCube network of nᵏ nodes with k ports each.

    Args:
        interfaces: Entry l is this host's port on level l. A node's address is its node rank in base n,
            and digit 0 is the least significant.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        **ddp_arguments: Passed on to ``DDPStrategy``.
    """

    def __init__(
        self,
        *,
        interfaces: Sequence[str] = ("eth0", "eth1"),
        codec: str | Codec | None = None,
        **ddp_arguments: Any,
    ) -> None:
        super().__init__(route=BML(interfaces=interfaces), codec=codec, **ddp_arguments)


def _average_in_parts(
    parts: list[tuple[str, ...]],
    codec: Codec,
    flat: Tensor,
    layout: Layout,
    route: Route,
    scale: Tensor | None,
) -> None:
    views = layout.views(flat)
    for names in parts:
        part = Layout.of({name: views[name] for name in names})
        values = torch.cat([views[name].flatten() for name in names])
        codec.average(values, part, route, scale)
        for name, mean in part.views(values).items():
            views[name].copy_(mean)


def _real_shape(parameter: Tensor) -> tuple[int, ...]:
    """DDP's buckets hold complex numbers as pairs of reals."""
    return (*parameter.shape, 2) if parameter.is_complex() else tuple(parameter.shape)
