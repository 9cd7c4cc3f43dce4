"""The server engine: workers never meet while they train, and each talks to the interaction node."""

import io
from collections.abc import Callable
from pathlib import PosixPath
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor

from synclab._checks import is_number, require
from synclab.codecs import Codec
from synclab.server import address
from synclab.server.link import Link
from synclab.server.meetings import EVERYONE, offers_in
from synclab.server.members import Members
from synclab.server.node import InteractionNode
from synclab.server.wire import Kind, Message
from synclab.strategies.common import replicas
from synclab.strategies.common.replicas import shared_tensors
from synclab.strategies.unequal_steps.shared_clock import SharedClock

if TYPE_CHECKING:
    from pytorch_lightning import Trainer

_REDUCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sum": lambda stacked: stacked.sum(0),
    "mean": lambda stacked: stacked.sum(0) / len(stacked),
    "avg": lambda stacked: stacked.sum(0) / len(stacked),
    "min": lambda stacked: stacked.amin(0),
    "max": lambda stacked: stacked.amax(0),
    "product": lambda stacked: stacked.prod(0),
}


class Served(SharedClock):
    """While it trains, the strategy's collectives pass through the node too, and so outlive any worker."""

    _outlives_workers = True

    def __init__(
        self, *, patience: float, dedicated_node: bool, codec: str | Codec | None, **ddp_arguments: Any
    ) -> None:
        require(is_number(patience) and patience > 0, "patience", patience, "a number of seconds above 0")
        require(isinstance(dedicated_node, bool), "dedicated_node", dedicated_node, "True or False")
        if "route" in ddp_arguments:
            raise TypeError(f"{type(self).__name__} takes no route: its bytes go to the interaction node.")
        super().__init__(route="native", codec=codec, **ddp_arguments)
        self._patience, self._dedicated = patience, dedicated_node
        self._node: InteractionNode | None = None
        self._link: Link | None = None
        self._lost: set[int] = set()
        self._epochs_begun = 0
        self._apart = False

    @property
    def _only_serves(self) -> bool:
        return self._dedicated and self.is_global_zero

    def _agree(self) -> None:
        """Give every rank the same model."""
        raise NotImplementedError

    def setup_environment(self) -> None:
        if self._lost:
            raise RuntimeError(
                f"The ranks {sorted(self._lost)} were lost during fit, so this job cannot start anything "
                "else on all ranks. Save a checkpoint, and go on from it in a new job."
            )
        super().setup_environment()

    def setup(self, trainer: "Trainer") -> None:
        if trainer.state.fn == "fit":
            if self._dedicated and self.world_size == 1:
                raise ValueError("dedicated_node=True leaves no rank to train. Add devices, or remove it.")
            self._share_the_clock(trainer)
        super().setup(trainer)

    def configure_ddp(self) -> None:
        replicas.copy_from_rank_zero(shared_tensors(self._module))

    def on_train_start(self) -> None:
        # The learning-rate finder has trained once already.
        self._close_node()
        super().on_train_start()
        assert self.cluster_environment is not None
        own = address.own_address(self.cluster_environment.main_address)
        places = self._from_all_ranks((self.node_rank, own))
        contact = None
        if self.is_global_zero:
            host = address.listening_address([place for node, place in places if node != self.node_rank])
            timeout = (self._route_timeout or dist.default_pg_timeout).total_seconds()
            members = Members(self.world_size, timeout, dedicated=self._dedicated)
            self._node = InteractionNode(host, members, self._patience)
            self._offer_services(self._node)
            contact = self._node.address, self._node.token
        node = self._node
        where, token = self.broadcast(contact)
        self._link = Link(where, token, self.global_rank, self._patience, lambda: node and node.failure)
        self._apart = False

    def on_train_end(self) -> None:
        super().on_train_end()
        # A weight-averaging callback has just put its own rank's average into the model.
        self._average_where_different(shared_tensors(self._module))

    def lightning_module_state_dict(self) -> dict[str, Any]:
        if self._ranks_can_meet():
            self._agree_if_apart()
        return super().lightning_module_state_dict()

    def teardown(self) -> None:
        self._close_node()
        # The process group has holes now, and a checkpoint after fit must not wait on it.
        self._alone = bool(self._lost)
        super().teardown()

    def _close_node(self) -> None:
        finished = self._link is not None and not self._module.trainer.interrupted
        if finished and self._link is not None:
            self._link.leave()
        if self._node is not None:
            self._node.close(linger=finished)
        if self._link is not None:
            self._link.close()
        self._link = self._node = None

    def barrier(self, *args: Any, **kwargs: Any) -> None:
        if self._through_node:
            self._meet(None)
        else:
            super().barrier(*args, **kwargs)

    def broadcast(self, obj: Any, src: int = 0) -> Any:
        if not self._through_node:
            return super().broadcast(obj, src)
        offers = self._meet([obj] if self.global_rank == src else None)
        if offers[src] is None:
            raise RuntimeError(f"Rank {src} was lost, and cannot broadcast.")
        return obj if self.global_rank == src else offers[src][0]

    def reduce(self, tensor: Tensor, group: Any = None, reduce_op: Any = "mean") -> Tensor:
        if not self._through_node or not isinstance(tensor, Tensor):
            return super().reduce(tensor, group, reduce_op)
        reduction = _REDUCTIONS[str(getattr(reduce_op, "name", reduce_op or "sum")).lower()]
        return tensor.copy_(reduction(torch.stack(self._gather_tensors(tensor))))

    def reduce_boolean_decision(self, decision: bool, all: bool = True) -> bool:
        if not self._through_node:
            return super().reduce_boolean_decision(decision, all)
        votes = self._meet(bool(decision))
        return False not in votes if all else True in votes

    def all_gather(self, tensor: Tensor, group: Any = None, sync_grads: bool = False) -> Tensor:
        if not self._through_node:
            return super().all_gather(tensor, group, sync_grads)
        return torch.stack(self._gather_tensors(tensor))

    @property
    def _through_node(self) -> bool:
        return self._link is not None and not self._is_alone

    def _offer_services(self, node: InteractionNode) -> None:
        raise NotImplementedError

    def _begin_epoch(self, first_index: int) -> None:
        self._epochs_begun += 1
        super()._begin_epoch(first_index)

    def _take_turns(self, span: range) -> int:
        assert self._link is not None
        with self._link.stepping():
            return super()._take_turns(span)

    def _after_turns(self, step: int) -> None:
        self._apart = True

    def _before_validation(self) -> None:
        self._agree_if_apart()

    def _after_training(self) -> None:
        self._agree_if_apart()

    def _agree_if_apart(self) -> None:
        if self._apart and self._link is not None:
            self._apart = False
            self._agree()

    def _average_where_different(self, tensors: dict[str, Tensor]) -> None:
        """Over the ranks that train. Only digests travel for tensors that are the same on all."""
        digests = self._meet({name: replicas.digest(tensor) for name, tensor in tensors.items()})
        names = [name for name in tensors if len({each[name] for each in digests if each is not None}) > 1]
        if not names:
            return
        offers = self._to_rank_zero(None if self._only_serves else [tensors[name].cpu() for name in names])
        means = []
        for values in zip(*(offer for offer in offers or () if offer is not None), strict=True):
            mean = torch.stack(values).double().mean(0)
            means.append((mean if values[0].is_floating_point() else mean.round()).to(values[0].dtype))
        for name, mean in zip(names, self.broadcast(means), strict=True):
            tensors[name].copy_(mean)

    def _from_all_ranks(self, value: Any) -> list[Any]:
        return self._meet(value) if self._through_node else super()._from_all_ranks(value)

    def _to_rank_zero(self, value: Any) -> list[Any] | None:
        return (self._meet(value, to=0) or None) if self._through_node else super()._to_rank_zero(value)

    def _meet(self, value: Any, to: int = EVERYONE) -> list[Any]:
        """Every rank's value, with None for a lost rank. Only tensors and plain values are read."""
        assert self._link is not None
        buffer = io.BytesIO()
        torch.save(value, buffer)
        payload = torch.frombuffer(buffer.getbuffer(), dtype=torch.uint8)
        answer = self._link.meetings.ask(Message(Kind.MEET, (to,), payload))
        if to not in (EVERYONE, self.global_rank):
            return []
        offers = offers_in(answer, self.world_size)
        self._lost |= {rank for rank, offer in enumerate(offers) if not len(offer)}
        with torch.serialization.safe_globals([PosixPath]):
            return [
                torch.load(io.BytesIO(offer.numpy()), weights_only=True) if len(offer) else None  # type: ignore[arg-type]
                for offer in offers
            ]
