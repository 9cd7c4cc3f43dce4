"""The replica group: all that an algorithm knows of the cluster."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor

from synclab._mailbox import Mailbox
from synclab._piggyback import Piggyback
from synclab._tensors import batched, digest
from synclab.balance.ledger import Gather
from synclab.balance.solver import Floats
from synclab.faults.monitor import Monitor
from synclab.faults.progress import Progress
from synclab.groups import preflight
from synclab.groups.nodes import Nodes
from synclab.groups.sites import Links
from synclab.routes import Route
from synclab.server.link import Link
from synclab.server.members import Members
from synclab.server.node import Service

OfferServices = Callable[[Members, dict[int, Service]], None]
Result = TypeVar("Result")
_VALUES_AT_ONCE = 1 << 20


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


Undoable = Tensor | Stateful


@dataclass(frozen=True)
class ViewChange:
    """How the members of an elastic group have changed between two steps."""

    joined: list[int]
    """The ranks, in the new view, of those that have come."""
    left: list[int]
    """The ranks in the job of those that have gone."""


class ReplicaGroup(ABC):
    """Every rank calls the same methods in the same order. A fixed group is one whose view never changes."""

    is_elastic = False
    keeps_errors_private = False
    """Whether other ranks hear only the class of an error, whose text may quote a sample."""
    admits_nodes = False
    """Whether a node may join a job that is under way, and so needs the state of the training loop."""
    has_process_group = True
    """Whether ``torch.distributed``, and so a framework's own collectives, reach the other ranks."""

    def __init__(self, rank: int, size: int, node: int, device: torch.device) -> None:
        self.rank = rank
        self.size = size
        self.node = node
        self.device = device
        self.job_size = size
        """The ranks that the job started with, and so the loader's batches in a global batch."""
        self.job_ranks = list(range(size))
        """For each rank, the one that its process was started with."""
        self.progress = Progress()
        self.monitor: Monitor | None = None
        self.link: Link | None = None
        """To the interaction node, while there is one."""
        self.on_leader: Callable[[], None] | None = None
        """Called when ``shown_rank`` has changed."""
        self.on_note: Callable[[int, Any], None] | None = None
        """Gets the sender's job rank and its note, in a thread that it must not hold up."""
        self.own_address: str | None = None
        """This rank's, on the network between the nodes."""
        self.links: Links | None = None
        """The network's shape, once it has been measured."""
        self._noted_rank: int | None = None
        self._lost: set[int] = set()
        self.trains = True
        """False on a rank that only serves."""
        self.nodes: Nodes | None = None
        """Where a replica is a node of several devices."""
        self.sharded = False
        """Whether a node's devices hold shards. Tensors are then compared and averaged within teams."""
        self._node_of_each_rank: list[int] | None = None

    @property
    def copies(self) -> int:
        """How many ranks hold each weight."""
        return len(self.nodes.members) if self.nodes is not None and self.sharded else self.size

    @property
    def replicas(self) -> int:
        """How many models there are while no gradient travels."""
        return self.size if self.nodes is None else len(self.nodes.members)

    @property
    def job_rank(self) -> int:
        return self.job_ranks[self.rank]

    @property
    def lost(self) -> set[int]:
        """The ranks that the others have gone on without."""
        return self._lost

    @property
    def has_holes(self) -> bool:
        """Whether the process group has lost ranks, so that a collective on it would wait for ever."""
        return self.has_process_group and bool(self.lost)

    @property
    def first(self) -> int:
        """Rank 0, or the one that takes its place in a broadcast once it is lost."""
        return min(set(range(self.size)) - self.lost)

    @property
    def leader(self) -> int:
        """The rank that writes the logs and the checkpoints."""
        return 0

    @property
    def is_leader(self) -> bool:
        return self.rank == self.leader

    @property
    def shown_rank(self) -> int:
        """For a framework that writes on rank 0: ``job_rank``, which rank 0 and the leader have swapped."""
        return 0 if self.is_leader else self.job_rank or self.job_ranks[self.leader] or 1

    @property
    def is_in(self) -> bool:
        """Whether its collectives meet the other ranks."""
        return True

    @property
    def mailbox(self) -> Mailbox | None:
        """The default process group's, where the ranks are those of that group and it can have one."""
        return None

    @property
    def epoch_at_arrival(self) -> int:
        """The epoch that the job had reached when this process came."""
        return 0

    def note_epoch(self, epoch: int) -> None:
        """For nodes that come later, which pass over the earlier ones before they join."""

    def note_leader(self) -> None:
        if self._noted_rank != self.shown_rank:
            self._noted_rank = self.shown_rank
            if self.on_leader is not None:
                self.on_leader()

    def start(
        self, settings: preflight.Facts, patience: float | None, kill_launched: Callable[[], None]
    ) -> None:
        """Compare the ranks' settings, and begin to watch for lost ones."""

    def exchange(
        self,
        work: Callable[[], Result],
        *,
        undo: Sequence[Undoable | None] = (),
        lane: str = "",
        call: str = "a collective",
        among: Sequence[Sequence[int]] | None = None,
    ) -> Result:
        """Run ``work``, whose collectives count for all ranks that live on or for none.

        When an elastic group loses a rank meanwhile, ``work`` runs again among the others. So it computes
        into scratch, and its caller changes the state afterwards.

        Args:
            work: Inside it, a route's ``workers`` are the ranks that take part.
            undo: Tensors that it changes in place, and objects with a ``state_dict``. They are put back
                before it runs again.
            lane: A name for the exchanges of a thread beside training.
            call: What an error calls it, if other ranks have come to something else.
            among: The ranks of the job that take part in this lane, site by site. By default all do.
        """
        return work()

    def send_note(self, job_rank: int, note: Any) -> None:
        """A few plain values, to the leader or from it. Any thread may call it: it is no collective.

        The note travels beside the heartbeats. Nobody waits for it, and it is lost if its addressee is.
        """

    def _hear_note(self, sender: int, note: Any) -> None:
        if (on_note := self.on_note) is not None:
            on_note(sender, note)

    def see_through(self, save: Callable[[], None]) -> None:
        """Run ``save``, in which the leader writes and which ends in a collective, until a leader lasts."""
        save()

    def keep_furthest(self, progress: Any) -> None:
        """Before training, in an elastic group: ranks with less ``progress`` are to join the others."""

    def require_membership(self) -> None:
        """At the end of training: exit, if the others have gone on without this rank."""

    def explain(self, error: BaseException) -> None:
        """Tell the other ranks of this one's error."""

    def naming_lost_ranks(self) -> AbstractContextManager[None]:
        """An error in here that the loss of a rank has caused names that rank."""
        return nullcontext()

    def close(self, *, finished: bool) -> None:
        """Release the routes, and say goodbye to the other ranks."""

    def arrange(self, meshes: set[tuple[int, ...]], gather: Gather) -> None:
        """Before any route is connected. ``meshes`` are the ranks over which the model is sharded."""
        self._node_of_each_rank = gather(self.node)

    @abstractmethod
    def gather(self, value: Any, *, to: int | None = None) -> list[Any]:
        """Every rank's value. With ``to``, the other ranks get an empty list.

        A lost rank's is None, or in an elastic group a copy of another's. To count, use ``gather_present``.
        """

    def gather_present(self, value: Any, *, to: int | None = None) -> dict[int, Any]:
        """As ``gather``, by rank and without the lost ranks."""
        values = self.gather(value, to=to)
        lost = self.lost
        return {rank: each for rank, each in enumerate(values) if rank not in lost}

    @abstractmethod
    def start_gather(self, numbers: Floats) -> Callable[[], Floats]:
        """In the background. What it returns waits for the table, which has a row for each rank."""

    def gather_by_sites(self, sites: Sequence[Sequence[int]] | None) -> None:
        """From now on, let ``gather`` cross once between these sets of ranks, if it can. All call this."""
        if (mailbox := self.mailbox) is not None:
            mailbox.sites = sites

    def time_messages(self, peers: list[int], nbytes: int) -> list[tuple[float, float]]:
        """Send a message to each of ``peers``, and then another. All ranks call this, in an ``exchange``.

        Returns for each peer when its two messages arrived, in seconds after this rank began to send.
        A group without a network has nothing to time.
        """
        return [(0.0, 0.0)] * len(peers)

    @abstractmethod
    def copy_from_rank_zero(self, tensors: dict[str, Tensor]) -> None: ...

    @abstractmethod
    def connect(self, route: Route) -> Route:
        """The route to use, ready until the group closes. Connecting it again does nothing."""

    @abstractmethod
    def serve(self, offer: OfferServices, *, dedicated: bool) -> Link:
        """Start an interaction node with what rank 0 offers. From then on the group outlives its workers."""

    def broadcast(self, value: Any, source: int = 0, *, large: bool = False) -> Any:
        offer = self.gather([value] if self.rank == source else None)[source]
        if offer is None:
            raise RuntimeError(f"Rank {source} was lost, and cannot broadcast.")
        return value if self.rank == source else offer[0]

    def tally(self, numbers: list[Any]) -> list[list[Any]]:
        """Those of each rank that the job started with. An elastic job keeps its first tally for good."""
        return self.gather(numbers)

    def node_of_each_rank(self) -> list[int]:
        """Only the first call may take a message."""
        if self._node_of_each_rank is None:
            self._node_of_each_rank = self.gather(self.node)
        return self._node_of_each_rank

    def require_equal(self, what: str, facts: preflight.Facts, advice: str) -> None:
        self.gather_requiring_equal(what, facts, advice)(None)

    def gather_requiring_equal(self, what: str, facts: preflight.Facts, advice: str) -> Gather:
        """A gather that also compares the ranks' facts. Those travel only if their digests differ."""
        own = hashlib.sha256(repr(sorted(facts.items())).encode()).digest()

        def gather(value: Any) -> list[Any]:
            with_digests = Piggyback(self.gather, own)
            values = with_digests(value)
            if len(set(with_digests.extras)) > 1:
                preflight.require_equal(what, self.gather(facts), advice)
            return values

        return gather

    def differing(self, tensors: dict[str, Tensor]) -> list[str]:
        """The names whose bits are not the same on all ranks. Only digests travel."""
        digests = self.gather([digest(tensor) for tensor in tensors.values()])
        teams = self.nodes.teams if self.nodes is not None and self.sharded else [list(range(self.size))]
        tables = [[digests[rank] for rank in team if digests[rank] is not None] for team in teams]
        return [
            name
            for place, name in enumerate(tensors)
            if any(len({row[place] for row in table}) > 1 for table in tables)
        ]

    def copy_where_different(self, tensors: dict[str, Tensor]) -> None:
        """From rank 0. What every rank holds already, such as a pretrained base, does not travel."""
        self.copy_from_rank_zero({name: tensors[name] for name in self.differing(tensors)})

    def average_where_different(self, tensors: dict[str, Tensor]) -> None:
        """Over the ranks that train. Of the values at one place, only the finite ones count, if any is."""
        different = {name: tensors[name] for name in self.differing(tensors)}
        for batch in batched(different, _VALUES_AT_ONCE):
            for tensor, mean in zip(batch.values(), self._means(list(batch.values())), strict=True):
                # With shards too, all ranks that share this mean find the same here.
                usable = mean if mean.isfinite().all() else self._mean_of_finite(tensor, mean)
                tensor.copy_(usable if tensor.is_floating_point() else usable.round())

    def _mean_of_finite(self, tensor: Tensor, plain_mean: Tensor) -> Tensor:
        is_finite = tensor.isfinite()
        total, share = self._means([tensor.where(is_finite, 0), is_finite.to(tensor.dtype)])
        return (total / share).where(share > 0, plain_mean)

    def _means(self, tensors: list[Tensor]) -> list[Tensor]:
        offers = self.gather([each.cpu() for each in tensors] if self.trains else None, to=0)
        values = zip(*(offer for offer in offers if offer is not None), strict=True)
        means = [torch.stack(each).double().mean(0).to(mean_dtype(each[0])) for each in values]
        return list(self.broadcast(means))


def mean_dtype(tensor: Tensor) -> torch.dtype:
    return torch.promote_types(tensor.dtype, torch.float32) if tensor.is_floating_point() else torch.float64
