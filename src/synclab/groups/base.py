"""The interface of a replica group, through which algorithms and the synchroniser reach the other ranks.

``FixedGroup`` implements it on ``torch.distributed``, and ``ElasticGroup`` on connections of its own. The
defaults here are those of a group whose members never change.

A *view* is one numbered list of the members. A *rank* is a process's index in the group, which in an elastic
job may change with the view. Its *job rank* is the rank that the launcher gave it, and never changes.
"""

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
"""Adds an algorithm's request handlers, by message kind, to the table of a new interaction node."""
Result = TypeVar("Result")
_VALUES_AT_ONCE = 1 << 20


class Stateful(Protocol):
    """An object whose state can be saved and restored, as a module's or an optimiser's can."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> object: ...


Undoable = Tensor | Stateful
"""What ``ReplicaGroup.exchange`` can restore before it retries."""


@dataclass(frozen=True)
class ViewChange:
    """How the members of an elastic group have changed between two steps."""

    joined: list[int]
    """The ranks, in the new view, of the members that have joined."""
    left: list[int]
    """The job ranks of the members that have left."""


class ReplicaGroup(ABC):
    """The ranks that train one model together, and the collectives between them.

    Every rank must call the same collectives in the same order.
    """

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
        """How many ranks the job started with, and so how many of the loader's batches make a global one."""
        self.job_ranks = list(range(size))
        """The job rank of each rank."""
        self.progress = Progress()
        self.monitor: Monitor | None = None
        self.server_link: Link | None = None
        """This rank's connections to the interaction node (the parameter server), while there is one."""
        self.on_leader: Callable[[], None] | None = None
        """Called when ``shown_rank`` has changed."""
        self.on_note: Callable[[int, Any], None] | None = None
        """Called with the sender's job rank and the note of a ``send_note``. It must not block."""
        self.own_address: str | None = None
        """This rank's IP address on the network between the nodes."""
        self.links: Links | None = None
        """The network's shape, once it has been measured."""
        self._noted_rank: int | None = None
        self._lost: set[int] = set()
        self.trains = True
        """False on a rank that only serves."""
        self.nodes: Nodes | None = None
        """Which ranks share a node, if a replica is a node of several devices. Otherwise None."""
        self.sharded = False
        """Whether a node's devices hold shards. Tensors are then compared and averaged within teams."""
        self._node_of_each_rank: list[int] | None = None

    @property
    def copies(self) -> int:
        """How many ranks hold each weight."""
        return len(self.nodes.members) if self.nodes is not None and self.sharded else self.size

    @property
    def replicas(self) -> int:
        """How many models can drift apart between synchronisations: one for each node, or for each rank."""
        return self.size if self.nodes is None else len(self.nodes.members)

    @property
    def job_rank(self) -> int:
        """The rank that the launcher gave this process."""
        return self.job_ranks[self.rank]

    @property
    def lost(self) -> set[int]:
        """The ranks that the others have gone on without."""
        return self._lost

    @property
    def process_group_has_lost_ranks(self) -> bool:
        """Whether the process group has lost ranks, so that a collective on it would hang."""
        return self.has_process_group and bool(self.lost)

    @property
    def first(self) -> int:
        """The lowest rank that is not lost. It takes the place of rank 0 in a broadcast."""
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
        """The rank to report to a framework that writes its files only on rank 0.

        This is the job rank, except that the leader and job rank 0 swap their numbers.
        """
        if self.is_leader:
            return 0
        if self.job_rank != 0:
            return self.job_rank
        # Job rank 0 is not the leader, so it must not show 0, even while it knows no other member.
        return self.job_ranks[self.leader] or 1

    @property
    def is_in(self) -> bool:
        """Whether this rank's collectives reach the others. False while it waits to join an elastic job."""
        return True

    @property
    def mailbox(self) -> Mailbox | None:
        """Direct messaging over the default process group, or None if this group cannot use it."""
        return None

    @property
    def epoch_at_arrival(self) -> int:
        """The epoch that the job had reached when this process started."""
        return 0

    def note_epoch(self, epoch: int) -> None:
        """Publish the current epoch, so that a node that joins later can skip the earlier ones."""

    def note_leader(self) -> None:
        """Call ``on_leader`` if ``shown_rank`` has changed since the last call."""
        if self._noted_rank != self.shown_rank:
            self._noted_rank = self.shown_rank
            if self.on_leader is not None:
                self.on_leader()

    def start(
        self, settings: preflight.Facts, patience: float | None, kill_launched: Callable[[], None]
    ) -> None:
        """Check that all ranks have the same settings, and begin to watch for lost ranks.

        Args:
            settings: What must be equal on all ranks.
            patience: For an algorithm that goes on without lost workers, the seconds of silence after which a
                worker is passed over. None for any other algorithm.
            kill_launched: Kills the ranks that this process has launched, when the job must stop.
        """

    def exchange(
        self,
        work: Callable[[], Result],
        *,
        undo: Sequence[Undoable | None] = (),
        lane: str = "",
        call: str = "a collective",
        among: Sequence[Sequence[int]] | None = None,
    ) -> Result:
        """Run ``work`` as a transaction: its collectives take effect on all surviving ranks, or on none.

        If an elastic group loses a rank meanwhile, ``work`` runs again among the others. So it should compute
        into scratch tensors, and the caller should change its state afterwards. A fixed group just calls it.

        Args:
            work: Makes the collectives. Inside it, a route's ``workers`` counts the ranks that take part.
            undo: Tensors and objects with a ``state_dict`` that ``work`` changes in place. They are restored
                before it runs again.
            lane: Exchanges of one lane run in order, and different lanes may run at once. The training thread
                uses the default, and each background thread needs a name of its own.
            call: The name of this exchange in the error that is raised if other ranks make a different call.
            among: The job ranks that take part in this lane, grouped by site. By default all do.
        """
        return work()

    def send_note(self, job_rank: int, note: object) -> None:
        """Send a few plain values to the leader, or from it. This is no collective, and is thread-safe.

        The note travels with the heartbeats, and arrives at the addressee's ``on_note``. Nobody waits for it,
        and it is dropped if the addressee is lost.
        """

    def _hear_note(self, sender: int, note: object) -> None:
        if (on_note := self.on_note) is not None:
            on_note(sender, note)

    def save_despite_leader_loss(self, save: Callable[[], None]) -> None:
        """Run ``save``, and run it again if the leader was lost meanwhile.

        In ``save`` the leader writes a checkpoint. It must end in a collective, which reveals such a loss.
        """
        save()

    def keep_furthest(self, progress: Any) -> None:
        """Before an elastic job trains, keep only the ranks with the greatest ``progress`` as members.

        The others then join them and copy their state. A fixed group does nothing.
        """

    def require_membership(self) -> None:
        """At the end of training: exit, if the others have gone on without this rank."""

    def report_error(self, error: BaseException) -> None:
        """Tell the other ranks of this one's error."""

    def naming_lost_ranks(self) -> AbstractContextManager[None]:
        """A context in which an error that the loss of a rank has caused gets that rank's name added."""
        return nullcontext()

    def close(self, *, finished: bool) -> None:
        """Release the routes and leave the group. ``finished`` says whether training ended normally."""

    def arrange(self, meshes: set[tuple[int, ...]], gather: Gather) -> None:
        """Find out which ranks share a node. All ranks call this, before any route is connected.

        Args:
            meshes: The sets of ranks over which this rank's model is sharded. Empty if it is not.
            gather: The all-gather to use. It is called exactly once, so other values can travel with it.
        """
        self._node_of_each_rank = gather(self.node)

    @abstractmethod
    def gather(self, value: Any, *, to: int | None = None) -> list[Any]:
        """All-gather ``value``, in rank order. With ``to``, all other ranks get an empty list.

        A lost rank's entry is None, or in an elastic group a copy of another rank's. To count or add up the
        values, use ``gather_present``.
        """

    def gather_present(self, value: Any, *, to: int | None = None) -> dict[int, Any]:
        """Like ``gather``, but keyed by rank and without the lost ranks."""
        values = self.gather(value, to=to)
        lost = self.lost
        return {rank: theirs for rank, theirs in enumerate(values) if rank not in lost}

    @abstractmethod
    def start_gather(self, numbers: Floats) -> Callable[[], Floats]:
        """Start an all-gather in the background. The returned function waits, and gives a row per rank."""

    def gather_by_sites(self, sites: Sequence[Sequence[int]] | None) -> None:
        """Make later gathers cross only once between these sets of ranks, if possible. All ranks call it."""
        if (mailbox := self.mailbox) is not None:
            mailbox.sites = sites

    def time_messages(self, peers: list[int], nbytes: int) -> list[tuple[float, float]]:
        """Probe the links by swapping two messages of ``nbytes`` with each of ``peers``.

        All ranks call this, inside an ``exchange``. For each peer, it returns when that peer's two messages
        arrived, in seconds after this rank began to send. A group without a network returns zeros.
        """
        return [(0.0, 0.0)] * len(peers)

    @abstractmethod
    def copy_from_rank_zero(self, tensors: dict[str, Tensor]) -> None:
        """Overwrite ``tensors`` in place with those of rank 0, or of the ``first`` rank if that is lost."""

    @abstractmethod
    def connect(self, route: Route) -> Route:
        """Connect ``route`` until the group closes, and return the route to call, which may wrap it.

        Connecting the same route again returns the same result.
        """

    @abstractmethod
    def serve(self, offer: OfferServices, *, dedicated: bool) -> Link:
        """Start an interaction node in rank 0's process, and return this rank's link to it.

        From then on the group survives the loss of any rank but 0. ``offer`` is called on rank 0 to add the
        algorithm's services. With ``dedicated``, rank 0 only serves, and does not train.
        """

    def broadcast(self, value: Any, source: int = 0, *, large: bool = False) -> Any:
        """Return the ``value`` of rank ``source``. Set ``large`` for big values, such as checkpoints."""
        offer = self.gather([value] if self.rank == source else None)[source]
        if offer is None:
            raise RuntimeError(f"Rank {source} was lost, and cannot broadcast.")
        return value if self.rank == source else offer[0]

    def tally(self, numbers: list[Any]) -> list[list[Any]]:
        """Gather ``numbers``, such as the size of the local data, from the ranks that started the job.

        An elastic job keeps its first tally, and returns it from every later call, on joining nodes too.
        """
        return self.gather(numbers)

    def node_of_each_rank(self) -> list[int]:
        """The node number of each rank. The first call is a collective, unless ``arrange`` has run."""
        if self._node_of_each_rank is None:
            self._node_of_each_rank = self.gather(self.node)
        return self._node_of_each_rank

    def require_equal(self, what: str, facts: preflight.Facts, advice: str) -> None:
        """Raise ValueError on all ranks if their ``facts`` differ. ``what`` and ``advice`` word it."""
        self.gather_requiring_equal(what, facts, advice)(None)

    def gather_requiring_equal(self, what: str, facts: preflight.Facts, advice: str) -> Gather:
        """Return a gather that also does the check of ``require_equal``, with no extra round trip.

        Only a digest of the facts travels, unless the digests differ.
        """
        own_digest = hashlib.sha256(repr(sorted(facts.items())).encode()).digest()

        def gather(value: Any) -> list[Any]:
            with_digests = Piggyback(self.gather, own_digest)
            values = with_digests(value)
            if len(set(with_digests.extras)) > 1:
                of_each_rank = self.gather(facts)
                # An elastic rank that raised and left at once could cost the others that gather's result.
                self.gather(None)
                preflight.require_equal(what, of_each_rank, advice)
            return values

        return gather

    def differing(self, tensors: dict[str, Tensor]) -> list[str]:
        """The names of the tensors whose bits are not the same on all ranks. Only digests travel."""
        digests = self.gather([digest(tensor) for tensor in tensors.values()])
        teams = self.nodes.teams if self.nodes is not None and self.sharded else [list(range(self.size))]
        tables = [[digests[rank] for rank in team if digests[rank] is not None] for team in teams]
        return [
            name
            for index, name in enumerate(tensors)
            if any(len({row[index] for row in table}) > 1 for table in tables)
        ]

    def copy_where_different(self, tensors: dict[str, Tensor]) -> None:
        """Copy from rank 0 the tensors that differ. Equal ones, such as a pretrained base, do not travel."""
        self.copy_from_rank_zero({name: tensors[name] for name in self.differing(tensors)})

    def average_where_different(self, tensors: dict[str, Tensor]) -> None:
        """Replace each tensor that differs between ranks with its mean over the ranks that train.

        An element's mean leaves out infinite and NaN values, unless no rank has a finite one.
        """
        different = {name: tensors[name] for name in self.differing(tensors)}
        for batch in batched(different, _VALUES_AT_ONCE):
            for tensor, mean in zip(batch.values(), self._means(list(batch.values())), strict=True):
                # The fallback is a collective. All ranks that share this mean take the same branch.
                usable = mean if mean.isfinite().all() else self._mean_of_finite(tensor, mean)
                tensor.copy_(usable if tensor.is_floating_point() else usable.round())

    def _mean_of_finite(self, tensor: Tensor, plain_mean: Tensor) -> Tensor:
        is_finite = tensor.isfinite()
        total, share = self._means([tensor.where(is_finite, 0), is_finite.to(tensor.dtype)])
        return (total / share).where(share > 0, plain_mean)

    def _means(self, tensors: list[Tensor]) -> list[Tensor]:
        """The mean of each tensor over the ranks that train, computed on rank 0 and broadcast."""
        offers = self.gather([tensor.cpu() for tensor in tensors] if self.trains else None, to=0)
        by_tensor = zip(*(offer for offer in offers if offer is not None), strict=True)
        means = [torch.stack(copies).double().mean(0).to(mean_dtype(copies[0])) for copies in by_tensor]
        return list(self.broadcast(means))


def mean_dtype(tensor: Tensor) -> torch.dtype:
    """The dtype in which to average a tensor: at least float32, and float64 for integers."""
    return torch.promote_types(tensor.dtype, torch.float32) if tensor.is_floating_point() else torch.float64
