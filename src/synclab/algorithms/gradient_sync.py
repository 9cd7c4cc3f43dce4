"""Gradient sync, which all-reduces the gradients at every step as DDP does, and its BML variant."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.distributed as dist
from torch import Tensor

from synclab import codecs, routes
from synclab._tensors import as_real
from synclab.codecs import Codec, Layout
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.exchange_thread import ExchangeThread
from synclab.core.layers import sparse_layers
from synclab.core.spec import Spec
from synclab.routes import Native, Route
from synclab.routes.two_level import TwoLevel

Names = tuple[str, ...]
"""The names of the parameters in one of DDP's buckets."""
_SPARSE = (
    "{} has a sparse gradient, which only the native route without a codec can send. "
    "Build the layer with sparse=False."
)


class GradientSync(Algorithm):
    """Averages gradients at every step, bucket by bucket, while the backward pass goes on.

    Without a codec the updates are stock DDP's. Sparse gradients need the native route and no codec. If an
    exchange fails, ``backward`` raises its error.

    Args:
        route: How the bytes travel: ``"native"``, ``"ring"``, ``"sharded_ps"``, ``"ps"``, or an object from
            ``synclab.routes``.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    state_name = "gradient"
    syncs_gradients = True

    def __init__(
        self,
        *,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        elastic: bool = False,
        coordinator: str | None = None,
        own_data: bool = False,
    ) -> None:
        super().__init__(elastic=elastic, coordinator=coordinator, own_data=own_data)
        self.route = routes.resolve(route)
        self.codec = codecs.resolve(codec)
        self._exchanges: ExchangeThread | None = None

    def spec(self) -> Spec:
        return Spec("gradient", self.route, self.codec)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        self._sends_sparse = self.codec is None and isinstance(self.route.given, Native)
        if not self._sends_sparse:
            for name in sparse_layers(replica.module):
                raise ValueError(_SPARSE.format(name))
        self.route = replica.group.connect(self.route)
        self._names: dict[Tensor, str] = {
            parameter: name for name, parameter in replica.named_parameters().items()
        }
        self._buckets: list[Names] = []
        self._resumed_buckets: list[Names] = []
        """The buckets of the run that saved the checkpoint, during the first step after resuming."""
        self._unused: dict[Tensor, tuple[Tensor, Tensor | None]] = {}
        """For each parameter without a gradient on this rank: its part of a bucket, and the loss scale."""

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        """Start averaging one of DDP's buckets. This is the communication hook."""
        flat = bucket.buffer()
        route = self.route
        codec = self.codec
        scaler = self.replica.scaler
        if codec is None and isinstance(route, TwoLevel):
            route = route.for_exact_sums
        if codec is None and isinstance(route, Native):
            return route.start_sum(flat.div_(route.workers))
        self._exchanges = self._exchanges or ExchangeThread(flat.device, threaded=route.blocks_host)
        parameters = bucket.parameters()
        if flat.is_sparse and not self._sends_sparse:
            raise RuntimeError(_SPARSE.format(self._names[parameters[0]]))
        if codec is None:
            return self._exchanges.submit(lambda: route.sum(flat.div_(route.workers)), flat)
        layout = Layout(tuple(self._names[p] for p in parameters), tuple(map(_real_shape, parameters)))
        self._buckets[bucket.index() :] = [layout.names]
        # DDP's first step has other buckets than the later ones, and a codec's rounding depends on them. So a
        # resumed run cuts its first bucket as the saved run did, and gets the same result.
        earlier = [names for names in self._resumed_buckets if set(names) <= set(layout.names)]
        if bucket.is_last():
            self._resumed_buckets = []
        average = codec.average
        if sum(map(len, earlier)) == len(layout.names):
            average = partial(_average_in_parts, earlier, codec)
        # get_scale() would wait for the GPU.
        loss_scale = None if scaler is None else scaler.scale(torch.ones((), device=flat.device))
        if not codec.dense and (unused := [p for p in parameters if p.grad is None]):
            views = layout.views(flat)
            self._unused |= {p: (views[self._names[p]], loss_scale) for p in unused}
        return self._exchanges.submit(lambda: average(flat, layout, route, loss_scale), flat)

    def after_backward(self) -> None:
        """Keep what the codec has sent for a parameter that no rank has used. DDP would discard it."""
        while self._unused:
            parameter, (mean, loss_scale) = self._unused.popitem()
            if parameter.grad is None and self.codec is not None:
                unscaled = mean if loss_scale is None else mean / loss_scale
                self.codec.take_back(self._names[parameter], unscaled)

    def agree(self) -> dict[str, Tensor]:
        """Put rank 0's buffers in the model, as DDP does. The parameters are equal already."""
        tensors = self.replica.tensors()
        parameters = set(self._names.values())
        differing = self.replica.group.differing(
            {name: tensors[name] for name in tensors if name not in parameters}
        )
        buffers = {name: tensors[name].clone() for name in differing}
        self.replica.group.copy_from_rank_zero(buffers)
        return self.replica.adopt(buffers)

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        return {}

    def close(self) -> None:
        if self._exchanges is not None:
            self._exchanges.close()
        self._exchanges = None

    def local_state(self) -> State:
        return {"buckets": self._buckets}

    def load_state(self, shared: State, local: State) -> None:
        self._resumed_buckets = list(local.get("buckets", ()))


class BML(GradientSync):
    """Gradient sync over the BML route, on a BCube network of nᵏ nodes with k ports each.

    From "BML: A High-performance, Low-cost Gradient Synchronization Algorithm for DML Training", NeurIPS
    2018:
    https://papers.nips.cc/paper/7678-bml-a-high-performance-low-cost-gradient-synchronization-algorithm-for-dml-training

    Args:
        interfaces: This host's network interface for each level of the BCube. A node's address is its node
            rank in base n, with digit 0 the least significant. Nodes that differ only in digit l share a
            switch, reached through ``interfaces[l]``.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    def __init__(
        self,
        *,
        interfaces: Sequence[str] = ("eth0", "eth1"),
        codec: str | Codec | None = None,
        elastic: bool = False,
        coordinator: str | None = None,
        own_data: bool = False,
    ) -> None:
        route = routes.BML(interfaces=interfaces)
        super().__init__(
            route=route, codec=codec, elastic=elastic, coordinator=coordinator, own_data=own_data
        )
        self.interfaces = interfaces


def _average_in_parts(
    parts: list[Names], codec: Codec, flat: Tensor, layout: Layout, route: Route, loss_scale: Tensor | None
) -> None:
    """Average a bucket with one exchange for each of ``parts``, which together hold all its parameters."""
    views = layout.views(flat)
    for names in parts:
        part = Layout.of({name: views[name] for name in names})
        values = torch.cat([views[name].flatten() for name in names])
        codec.average(values, part, route, loss_scale)
        for name, mean in part.views(values).items():
            views[name].copy_(mean)


def _real_shape(parameter: Tensor) -> tuple[int, ...]:
    """A parameter's shape in DDP's buckets, which hold complex numbers as pairs of reals."""
    return tuple(as_real(parameter).shape)
