"""Gradient sync: replicas meet at every step."""

from collections.abc import Sequence
from functools import partial
from typing import Any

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
_SPARSE = (
    "{} has a sparse gradient, which only the native route without a codec can send. "
    "Build the layer with sparse=False."
)


class GradientSync(Algorithm):
    """Averages gradients at every step, bucket by bucket, while the backward pass goes on.

    Without a codec the updates are stock DDP's. If an exchange fails, ``backward`` raises its error.

    Args:
        route: How the bytes travel: a name, or an object from ``synclab.routes``.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and take in nodes that come.
        coordinator: The ``"host:port"`` of ``synclab coordinator``. With one, rank 0 may be lost too.
        own_data: Each node's loader holds data that only that node has. A node counts by its share of it.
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

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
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
        # DDP starts with other buckets than it settles on, and a codec's rounding depends on them.
        earlier = [names for names in self._resumed_buckets if set(names) <= set(layout.names)]
        if bucket.is_last():
            self._resumed_buckets = []
        average = codec.average
        if sum(map(len, earlier)) == len(layout.names):
            average = partial(_average_in_parts, earlier, codec)
        # get_scale() would wait for the GPU.
        loss_scale = None if scaler is None else scaler.scale(torch.ones((), device=flat.device))
        return self._exchanges.submit(lambda: average(flat, layout, route, loss_scale), flat)

    def agree(self) -> dict[str, Tensor]:
        """The buffers are rank 0's, as DDP makes them before each batch."""
        tensors = self.replica.tensors()
        parameters = set(self._names.values())
        differing = self.replica.group.differing({k: v for k, v in tensors.items() if k not in parameters})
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
    """Gradient sync by BML (NeurIPS 2018), on a BCube network of nᵏ nodes with k ports each.

    Args:
        interfaces: Entry l is this host's port on level l. A node's address is its node rank in base n,
            and digit 0 is the least significant.
        codec: What is sent: ``None`` for the exact gradient, a name, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and take in nodes that come.
        coordinator: The ``"host:port"`` of ``synclab coordinator``. With one, rank 0 may be lost too.
        own_data: Each node's loader holds data that only that node has. A node counts by its share of it.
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


def _average_in_parts(parts: list[Names], codec: Codec, flat: Tensor, layout: Layout, *rest: Any) -> None:
    views = layout.views(flat)
    for names in parts:
        part = Layout.of({name: views[name] for name in names})
        values = torch.cat([views[name].flatten() for name in names])
        codec.average(values, part, *rest)
        for name, mean in part.views(values).items():
            views[name].copy_(mean)


def _real_shape(parameter: Tensor) -> tuple[int, ...]:
    """DDP's buckets hold complex numbers as pairs of reals."""
    return tuple(as_real(parameter).shape)
