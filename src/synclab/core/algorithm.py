"""The base class of all synchronisation algorithms, and the replica that an algorithm works on."""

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
"""State that is saved or sent to another rank. It holds only tensors and plain values."""


class Handover(NamedTuple):
    """What a node that joins an elastic job receives from the leader."""

    weights: dict[str, Tensor]
    """The values for its model."""
    shared: State
    """The argument for ``Algorithm.join``."""


@dataclass
class Replica:
    """This rank's copy of the model, with the parts of the training loop that an algorithm may use."""

    module: nn.Module
    group: ReplicaGroup
    shares: Shares
    """Decides which samples of each step this rank trains on."""
    replay_step: Callable[[Callable[[], None]], None]
    """Steps the optimiser outside any batch. Its argument is a function that sets the gradients."""
    say: Callable[[str], None]
    """Prints on the leader."""
    scaler: torch.amp.GradScaler | None = None
    optimizers: Sequence[Optimizer] = ()
    """The optimisers that currently update the parameters. The loop may replace them."""
    step: int = 0
    """The number of optimiser steps that the cluster has taken."""
    loss_of: LossOf | str = "A plain loop's loss is its own code, which synclab cannot try on a cut batch."
    """Computes the training loss of any batch, for a trial. A string says why that is impossible."""
    edits: Edits = field(default_factory=Edits, init=False)
    """Tracks changes to the weights that do not come from the optimiser, such as clamps."""
    _names: dict[Tensor, str] = field(default_factory=dict, init=False)
    _order: dict[str, None] = field(default_factory=dict, init=False)
    _first_buffers: set[str] = field(init=False)

    def __post_init__(self) -> None:
        self._first_buffers = {name for name, _ in self.module.named_buffers()}
        self.named_parameters()

    def named_parameters(self) -> dict[str, Tensor]:
        """All parameters, under the names and in the order in which they were first seen.

        Pruning renames and reorders a module's parameters, while an algorithm's state needs stable keys.
        """
        present = dict(self.module.named_parameters())
        self._names = {
            parameter: self._names[parameter] for parameter in present.values() if parameter in self._names
        }
        by_name = {name: parameter for parameter, name in self._names.items()}
        for name, parameter in present.items():
            if parameter not in self._names:
                # A parameter that the module has renamed may still hold this name here.
                unique_name = f"{name} ({len(self._order)})" if name in by_name else name
                self._names[parameter] = unique_name
                by_name[unique_name] = parameter
        self._order |= dict.fromkeys(by_name)
        return {name: by_name[name] for name in self._order if name in by_name}

    def parameters(self) -> dict[str, Tensor]:
        """The trained parameters, as detached real-valued views of this device's part."""
        return {
            name: as_real(parameter)
            for name, parameter in self.named_parameters().items()
            if parameter.requires_grad
        }

    def tensors(self) -> dict[str, Tensor]:
        """Detached views of all parameters, and of the persistent buffers that the model began with."""
        # The buffers first: listing them makes FSDP put its shards in place.
        buffers = shared_buffers(self.module)
        ignored = names_ddp_ignores(self.module)
        parameters = {
            name: as_real(tensor) for name, tensor in self.named_parameters().items() if name not in ignored
        }
        return parameters | {name: tensor for name, tensor in buffers.items() if name in self._first_buffers}

    def later_buffers(self) -> dict[str, Tensor]:
        """The persistent buffers that were registered after the start, such as pruning masks."""
        return {
            name: tensor
            for name, tensor in shared_buffers(self.module).items()
            if name not in self._first_buffers
        }

    def adopt(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """Copy ``values`` into the model. Returns copies of the values that they replace."""
        own = self.tensors()
        replaced = {name: own[name].clone() for name in values}
        self.overwrite(values)
        return replaced

    def overwrite(self, values: dict[str, Tensor]) -> None:
        """Copy ``values`` into the model."""
        own = self.tensors()
        for name, value in values.items():
            own[name].copy_(value)


class Algorithm(ABC):
    """Decides when and how replicas synchronise.

    A subclass implements ``spec`` and overrides the hooks that it needs. The synchroniser calls them in the
    same order on every rank. Keep each constructor argument in an attribute of the same name, so that the
    ranks can compare them. Checkpoints include the state of the route and the codec in ``spec``.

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
    def spec(self) -> Spec:
        """Describe the algorithm as it is configured now."""

    def stats(self) -> Stats:
        """Report the algorithm's current state and metrics."""
        return Stats()

    @property
    def state_name(self) -> str:
        """The name of its state in checkpoints. Algorithms with the same name can load each other's."""
        return type(self).__name__

    @property
    def syncs_gradients(self) -> bool:
        """Whether gradients are averaged in the current step. If so, ``average`` gets their buckets."""
        return False

    @property
    def hears_updates(self) -> bool:
        """Whether to call ``before_update`` and ``after_update``, which can make the host wait for a GPU."""
        cls = type(self)
        return (cls.before_update, cls.after_update) != (Algorithm.before_update, Algorithm.after_update)

    def attach(self, replica: Replica) -> None:
        """Called once, before any loader is seen. Connect routes and replace ``replica.shares`` here."""
        self.replica = replica

    def start(self) -> None:
        """Reset the state for a new training. The replicas hold equal weights, and the optimisers exist."""

    def before_epoch(self) -> None:
        """Called before each epoch's first batch."""

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        """Start averaging a bucket of gradients over the ranks, as a DDP communication hook does."""
        raise NotImplementedError

    def after_backward(self) -> None:
        """Called once this rank's gradients for an optimiser step are complete."""

    def before_update(self, optimizer: Optimizer) -> None:
        """Called just before the optimiser moves the weights. The gradients are unscaled and clipped.

        It is called once for each outermost ``step()``, after the first call of a closure. A rank that skips
        a step calls neither this nor ``after_update``, so neither may wait for other ranks.
        """

    def after_update(self, optimizer: Optimizer) -> None:
        """Called when the optimiser has moved the weights, before its post-hooks and ``zero_grad``."""

    def after_batch(self, weight: float) -> None:
        """Called after each batch, with this rank's weight in it.

        ``weight`` is 1 for equal batches, the number of samples for unequal ones, and follows the size of the
        node's data under ``own_data``.
        """

    def after_step(self) -> None:
        """Called after each step, skipped ones included, when ``replica.step`` has grown."""

    def after_epoch(self) -> None:
        """Called after each epoch's last batch."""

    def on_load(self) -> None:
        """Called when the loop has changed the agreed model. Restart from the weights in the module.

        All ranks are called together, between two steps, so this may use collectives.
        """

    def waiting(self) -> AbstractContextManager[None]:
        """Context for a collective that the loop itself calls, so that it is not timed as computation."""
        return nullcontext()

    def settle(self) -> None:
        """Wait for the exchanges that run in the background. Called before the view changes."""

    def hand_over(self) -> Handover:
        """The weights and state for joining nodes. All members are called; the leader's result is sent."""
        return Handover(self.replica.tensors(), self.shared_state())

    def join(self, shared: State) -> None:
        """Called on a joining node, once its model has the weights. Collectives reach no other rank here."""
        self.start()
        self.load_state(shared, {})

    def on_view(self, change: ViewChange) -> None:
        """Called on all ranks together, between two steps, when an elastic group's members have changed."""

    def agree(self) -> dict[str, Tensor]:
        """Put the agreed model, which is the same on all ranks, into the module for a validation.

        Returns copies of the replaced values, which are put back before training goes on.
        """
        return {}

    def estimate_agreed(self) -> dict[str, Tensor]:
        """As ``agree``, but on one rank and without communication: use its best estimate of that model."""
        return {}

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        """As ``agree``, but an older model that needs no exchange will do. The leader's is stored."""
        return self.agree()

    def agree_closely(self) -> dict[str, Tensor]:
        """As ``agree``, but precise enough to be the final model that the user keeps."""
        return self.agree()

    def finish(self) -> None:
        """Leave the agreed model in the module. Whatever then still differs between replicas is averaged."""
        self.agree()

    def close(self) -> None:
        """Release threads and memory, after an error too."""

    def shared_state(self) -> State:
        """The state for a checkpoint that is the same on all ranks."""
        return {}

    def local_state(self) -> State:
        """The state for a checkpoint that belongs to this rank alone."""
        return {}

    def incompatibility(self, shared: State) -> str | None:
        """Why this state cannot be loaded, or None. The reason continues the words "The checkpoint"."""
        return None

    def load_state(self, shared: State, local: State) -> None:
        """Restore what ``shared_state`` and ``local_state`` returned. Called after ``start``."""

    def carry_over(self, shared: State) -> None:
        """Replaces ``load_state`` on another number of ranks: restore what does not depend on that number."""
