"""What an algorithm is attached to, and what it hears."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.optim import Optimizer

from synclab._checks import require_elastic, require_switch
from synclab._tensors import as_real, shared_buffers
from synclab._upstream import names_ddp_ignores
from synclab.balance.trial import LossOf
from synclab.core.edits import Edits
from synclab.core.shares import Shares
from synclab.core.spec import Spec, Stats
from synclab.groups.base import ReplicaGroup, ViewChange

State = dict[str, Any]
"""Tensors and plain values."""


class Handover(NamedTuple):
    """What a node that joins an elastic job starts from."""

    weights: dict[str, Tensor]
    """For its model."""
    shared: State


@dataclass
class Replica:
    """This rank's copy of the model, and what the training loop lends to the algorithm."""

    module: nn.Module
    group: ReplicaGroup
    shares: Shares
    replay_step: Callable[[Callable[[], None]], None]
    """Steps the optimiser, outside any batch, on the gradients that its argument puts in place."""
    say: Callable[[str], None]
    """Prints on the leader."""
    scaler: torch.amp.GradScaler | None = None
    optimizers: Sequence[Optimizer] = ()
    """Those that step the parameters now. The loop may replace them."""
    step: int = 0
    """The cluster's optimiser steps so far."""
    loss_of: LossOf | str = "A plain loop's loss is its own code, which synclab cannot try on a cut batch."
    """Runs the training step's forward pass aside from training. Or else why that cannot be done."""
    edits: Edits = field(default_factory=Edits, init=False)
    """What the loop does to the weights beside stepping the optimiser, for an algorithm that watches."""
    _names: dict[Tensor, str] = field(default_factory=dict, init=False)
    _order: dict[str, None] = field(default_factory=dict, init=False)
    _first_buffers: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self._first_buffers = {name for name, _ in self.module.named_buffers()}
        self.named_parameters()

    def named_parameters(self) -> dict[str, Tensor]:
        """Under the names, and in the order, in which each was first seen. Pruning changes both."""
        present = dict(self.module.named_parameters())
        names = self._names = {each: self._names[each] for each in present.values() if each in self._names}
        named = {name: each for each, name in names.items()}
        for name, each in present.items():
            if each not in names:
                # A parameter that has moved may still hold this name.
                names[each] = f"{name} ({len(self._order)})" if name in named else name
                named[names[each]] = each
        self._order |= dict.fromkeys(named)
        return {name: named[name] for name in self._order if name in named}

    def parameters(self) -> dict[str, Tensor]:
        """The trained ones, without autograd."""
        return {name: as_real(each) for name, each in self.named_parameters().items() if each.requires_grad}

    def tensors(self) -> dict[str, Tensor]:
        """All parameters, and the persistent buffers that the model began with."""
        # The buffers first: listing them makes FSDP put its shards in place.
        buffers = shared_buffers(self.module)
        ignored = names_ddp_ignores(self.module)
        parameters = {k: as_real(v) for k, v in self.named_parameters().items() if k not in ignored}
        return parameters | {k: v for k, v in buffers.items() if k in self._first_buffers}

    def later_buffers(self) -> dict[str, Tensor]:
        """Such as a pruning mask."""
        return {k: v for k, v in shared_buffers(self.module).items() if k not in self._first_buffers}

    def adopt(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Put these into the model. Returns the values that they replace."""
        own = self.tensors()
        replaced = {name: own[name].clone() for name in values}
        self.overwrite(values)
        return replaced

    def overwrite(self, values: dict[str, Tensor]) -> None:
        own = self.tensors()
        for name, value in values.items():
            own[name].copy_(value)


class Algorithm(ABC):
    """Decides when replicas meet. Every rank's hears the same events, in the same order.

    The ranks compare the constructor's arguments, which it keeps under their own names. Checkpoints hold
    the state of the route and the codec that its ``spec`` names.

    Args:
        elastic: Go on when a node is lost, and take in nodes that come.
        coordinator: The ``"host:port"`` of ``synclab coordinator``. With one, rank 0 may be lost too.
        own_data: Each node's loader holds data that only that node has. A node counts by its share of it.
    """

    replica: Replica
    elastic = False
    coordinator: str | None = None
    own_data = False

    def __init__(
        self, *, elastic: bool = False, coordinator: str | None = None, own_data: bool = False
    ) -> None:
        require_elastic(elastic, coordinator)
        require_switch("own_data", own_data)
        self.elastic = elastic
        self.coordinator = coordinator
        self.own_data = own_data

    @abstractmethod
    def spec(self) -> Spec: ...

    def stats(self) -> Stats:
        return Stats()

    @property
    def state_name(self) -> str:
        """Algorithms with the same one can resume from each other's checkpoints."""
        return type(self).__name__

    @property
    def syncs_gradients(self) -> bool:
        """While this holds, DDP wraps the model, and ``average`` gets its buckets."""
        return False

    @property
    def hears_updates(self) -> bool:
        """Whether to call ``before_update`` and ``after_update``, which can make the host wait for a GPU."""
        kind = type(self)
        return (kind.before_update, kind.after_update) != (Algorithm.before_update, Algorithm.after_update)

    def attach(self, replica: Replica) -> None:
        """Before any loader is seen: the place to connect routes, and to replace ``replica.shares``."""
        self.replica = replica

    def start(self) -> None:
        """Start afresh. The replicas hold the same weights, and their optimisers exist."""

    def before_epoch(self) -> None: ...

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        raise NotImplementedError

    def after_backward(self) -> None:
        """This rank's gradients for an optimiser step are complete."""

    def before_update(self, optimizer: Optimizer) -> None:
        """The optimiser is about to move the weights, and its gradients are unscaled and clipped.

        It comes once for each outermost ``step()``, after the first call of a closure. A step that this
        rank skips is no update, so neither this nor ``after_update`` may wait for other ranks.
        """

    def after_update(self, optimizer: Optimizer) -> None:
        """The optimiser has moved the weights. Its gradients are in place, and its post-hooks yet to run."""

    def after_batch(self, weight: float) -> None:
        """``weight`` is this rank's part in it: 1, its unequal share of a batch, or its own data's size."""

    def after_step(self) -> None:
        """``replica.step`` has grown."""

    def after_epoch(self) -> None: ...

    def on_load(self) -> None:
        """The loop has changed the agreed model, and training starts afresh from the weights in place.

        It comes on all ranks together, between two steps, so it may use collectives.
        """

    def waiting(self) -> AbstractContextManager[None]:
        """Around a collective of the training loop's own, whose time is no part of this rank's work."""
        return nullcontext()

    def settle(self) -> None:
        """Wait for the exchanges that run beside training. It comes before the view changes."""

    def hand_over(self) -> Handover:
        """For nodes that join. All ranks that train hear this, and the leader's answer travels."""
        return Handover(self.replica.tensors(), self.shared_state())

    def join(self, shared: State) -> None:
        """On a node that joins, once its model has the weights. Collectives in here meet nobody."""
        self.start()
        self.load_state(shared, {})

    def on_view(self, change: ViewChange) -> None:
        """An elastic group has other ranks now. All of them hear this together, between two steps."""

    def agree(self) -> dict[str, Tensor]:
        """Put the agreed model in place. Returns copies of the values from which training is to go on."""
        return {}

    def estimate_agreed(self) -> dict[str, Tensor]:
        """As ``agree``, on one rank alone and with no message: put its best guess of that model in place."""
        return {}

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        """As ``agree``, where an older model that needs no exchange will do. Only the leader's is stored."""
        return self.agree()

    def agree_closely(self) -> dict[str, Tensor]:
        """As ``agree``, for the model that the user keeps."""
        return self.agree()

    def finish(self) -> None:
        """End with the agreed model. Whatever then still differs between the replicas is averaged."""
        self.agree()

    def close(self) -> None:
        """Release threads and memory, after an error too."""

    def shared_state(self) -> State:
        """What is the same on all ranks."""
        return {}

    def local_state(self) -> State:
        return {}

    def obstacle_to_loading(self, shared: State) -> str | None:
        """Ends the sentence "The checkpoint ..."."""
        return None

    def load_state(self, shared: State, local: State) -> None:
        """Follows ``start``."""

    def carry_over(self, shared: State) -> None:
        """In place of ``load_state``, on another number of ranks: take up what does not depend on that."""
