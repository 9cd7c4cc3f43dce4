"""``ReplicaGroup`` for an elastic job. The package's docstring explains the protocol beneath it.

The synchroniser drives it through ``core/views.py``. ``start`` founds the job or finds it running. Every
collective goes through ``exchange``. Between two steps, ``stops_at_gate`` says whether the members have
changed, and if so ``next_view`` renumbers the ranks and takes in the newcomers.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor

from synclab._background import Background
from synclab._tensors import as_bytes, batched
from synclab._versions import warn_if_torch_is_untested
from synclab.balance.ledger import Gather
from synclab.balance.solver import Floats
from synclab.groups import preflight
from synclab.groups.base import OfferServices, ReplicaGroup, Undoable, ViewChange, mean_dtype
from synclab.groups.elastic.admission import Admission
from synclab.groups.elastic.attempt import Attempt
from synclab.groups.elastic.events import Events
from synclab.groups.elastic.lockstep import Lockstep, refuse_to_rejoin
from synclab.groups.elastic.membership import Evicted, Finished, Membership
from synclab.groups.elastic.node import ElasticNodes
from synclab.groups.elastic.route import MeshCarrier, ViewRoute
from synclab.groups.elastic.transactions import MAIN_LANE, Transactions, restorer
from synclab.groups.elastic.two_level import ViewTwoLevel
from synclab.groups.elastic.views import Member, View, rank_of
from synclab.groups.elastic.wiring import Wiring
from synclab.routes import Native, Route
from synclab.routes.base import Place

Result = TypeVar("Result")
_VALUES_AT_ONCE = 1 << 22
log = logging.getLogger("synclab")


class ElasticGroup(ReplicaGroup):
    """A replica group whose members come and go. A collective that loses a member is retried without it.

    ``rank`` and ``size`` change only in ``next_view``, between two steps. Until then a lost member is in
    ``lost`` and adds nothing to a sum, and its entry in a gather is a copy of the first surviving member's.

    A process that has yet to join, or that the others have evicted, is *out* (``is_in`` is False). Its
    collectives then run with itself as the only member, so training code needs no separate path for it. It
    joins before its next step.
    """

    is_elastic = True
    admits_nodes = True
    has_process_group = False

    def __init__(self, device: torch.device, admission: Admission, route: Route) -> None:
        """``route`` is the algorithm's. If it names network interfaces, this member listens on them too."""
        super().__init__(0, 1, admission.seat.node, device)
        warn_if_torch_is_untested()
        self.admission = admission
        admission.has_gpus = device.type == "cuda"
        self.job_size = admission.ranks
        self.job_ranks = [admission.rank]
        self.events = Events()
        self.step = 0
        """The job's current step, used only in error messages."""
        self.newcomers: set[int] = set()
        """The ranks that do not hold the job's state yet."""
        self._wiring = Wiring(route.given, admission.ranks)
        self._current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
        self._carrier = MeshCarrier(self._wiring, self._current.get)
        self._routes: dict[int, Route] = {}
        self._background = Background("synclab-gather")
        self._transactions: Transactions | None = None
        self._names = [f"{admission.rank}:"]
        """The member name of each rank."""
        self._oldest_first = self._names
        self._present = self._names
        """The members that took part in the last exchange of the main lane."""
        self._runs_alone = True
        """Whether exchanges leave out the other members: while this one is out, and inside ``aside``."""
        self._led_at_the_end = False
        """Whether it was the leader when it left, and so still writes the final files."""
        self._node: ElasticNodes | None = None
        self._is_node_out = False
        """Whether, at the last gate, any device of this node was out. Then all of them must join again."""

    # Members

    @property
    def attempt(self) -> Attempt | None:
        """The attempt that this thread is running, or None outside an exchange."""
        return self._current.get()

    @property
    def is_in(self) -> bool:
        return not self._runs_alone and self._transactions is not None and not isinstance(self._end, Evicted)

    @property
    def lost(self) -> set[int]:
        present = self._present if self.attempt is None else self.attempt.names
        return {rank for rank, name in enumerate(self._names) if name not in present}

    @property
    def leader(self) -> int:
        """The rank of the oldest member that is present and holds the job's state."""
        ineligible = self.lost | self.newcomers
        ranks = map(self._names.index, self._oldest_first)
        return next((rank for rank in ranks if rank not in ineligible), self.rank)

    @property
    def is_leader(self) -> bool:
        return self._led_at_the_end or (self.is_in and self.leader == self.rank)

    @property
    def epoch_at_arrival(self) -> int:
        return self.admission.epoch

    def note_epoch(self, epoch: int) -> None:
        if self._transactions is not None:
            self._transactions.membership.epoch = epoch

    def name_of(self, rank: int) -> str:
        """The member name of a rank, by which an ``Attempt`` addresses it."""
        return self._names[rank]

    def node_of_each_rank(self) -> list[int]:
        """The node number of each rank, which is the job rank of the node's first device."""
        if self.size == 1:
            return [self.node]
        if self.nodes is None:
            return self.job_ranks
        return [self.job_ranks[node[0]] for node in self.nodes.members for _ in node]

    def arrange(self, meshes: set[tuple[int, ...]], gather: Gather) -> None:
        if meshes:
            raise ValueError(
                "An elastic node holds the whole model, so it cannot be sharded. Remove one of the two."
            )
        # The nodes are known from the view, but the caller's values may travel with this gather.
        gather(None)

    # Collectives

    def exchange(
        self,
        work: Callable[[], Result],
        *,
        undo: Sequence[Undoable | None] = (),
        lane: str = MAIN_LANE,
        call: str = "a collective",
        among: Sequence[Sequence[int]] | None = None,
    ) -> Result:
        if self.attempt is not None:
            # A nested exchange is part of the outer one.
            return work()
        outcome = None
        if self._transactions is not None and not self._runs_alone:
            check_lockstep = partial(self._lockstep.watch, call=call, step=self.step)
            restore = restorer(undo)
            prepare = check_lockstep if lane == MAIN_LANE else _ignore
            outcome = self._transactions.run(work, lane, restore, prepare, among)
            if outcome is None and lane == MAIN_LANE:
                self._runs_alone = True
        result, names = outcome or self._run_alone(work, lane)
        if lane == MAIN_LANE:
            if outcome is not None:
                self._present = names
            self.note_leader()
        return result

    def save_despite_leader_loss(self, save: Callable[[], None]) -> None:
        writer = self.leader
        save()
        if self.is_in and writer in self.lost:
            self.save_despite_leader_loss(save)

    def gather(self, value: Any, *, to: int | None = None) -> list[Any]:
        values = self.exchange(partial(self._gather, value))
        return values if to in (None, self.rank) else []

    def tally(self, numbers: list[float]) -> list[list[float]]:
        """Tally through the coordinator, since a node that arrives later needs the result before it joins."""
        return self.admission.tally(numbers)

    def start_gather(self, numbers: Floats) -> Callable[[], Floats]:
        own = torch.from_numpy(numbers.astype(np.float64))

        def table() -> Floats:
            rows = self.exchange(partial(self._gather, own), lane="numbers")
            return torch.stack(rows).numpy()

        if self._runs_alone or self.attempt is not None:
            rows = table()
            return lambda: rows
        return self._background.submit(table).result

    def send_note(self, job_rank: int, note: object) -> None:
        if (transactions := self._transactions) is not None:
            transactions.membership.send_note(job_rank, note)

    def time_messages(self, peers: list[int], nbytes: int) -> list[tuple[float, float]]:
        names = [self._names[peer] for peer in peers]
        assert self.attempt is not None
        return self.attempt.time_messages(names, nbytes)

    def settle(self) -> None:
        """Wait for the gathers in the background."""
        self._background.submit(lambda: None).result()

    def broadcast(self, value: Any, source: int = 0, *, large: bool = False) -> Any:
        """Return the ``value`` of rank ``source``, or of the lowest surviving rank if that one is lost."""

        def work() -> Any:
            sender = self.first if source in self.lost else source
            values = self._gather(value if self.rank == sender else None)
            return value if self.rank == sender else values[sender]

        return self.exchange(work)

    def copy_from_rank_zero(self, tensors: dict[str, Tensor]) -> None:
        for batch in batched(tensors, _VALUES_AT_ONCE):
            copies = self.exchange(lambda: self.copies_from(self.first, batch))  # noqa: B023
            for name, values in copies.items():
                tensors[name].copy_(values)

    def copies_from(self, source: int, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        """Inside an exchange: bit-exact copies, on the CPU, of rank ``source``'s non-empty tensors."""
        filled = {name: tensor for name, tensor in tensors.items() if tensor.numel()}
        if not filled:
            return {}
        flat = torch.cat([as_bytes(tensor).cpu() for tensor in filled.values()])
        # A sum of bytes to which all other ranks add zeros is a broadcast.
        if self.rank != source:
            flat.zero_()
        self._carrier.sum(Native(), flat)
        parts = flat.split([tensor.nbytes for tensor in filled.values()])
        return {
            name: part.clone().view(tensor.dtype).view(tensor.shape)
            for (name, tensor), part in zip(filled.items(), parts, strict=True)
        }

    def connect(self, route: Route) -> Route:
        route = route.given
        if id(route) not in self._routes:
            used: Route = ViewRoute(route, self, lane=type(route).__name__)
            # Under a route that names its interfaces, each device counts as a node of the wiring.
            if self.nodes is not None and not self._wiring.addresses:
                used = ViewTwoLevel(route, self, self._wiring)
            try:
                used.connect(Place(self.device, self.node, carrier=self._carrier))
            except ValueError as error:
                if "process group" not in str(error):
                    raise
                raise ValueError(
                    f"{type(route).__name__} uses a process group, and an elastic job has none. Derive it "
                    "from one of synclab's routes, and send through that."
                ) from None
            self._routes[id(route)] = used
        return self._routes[id(route)]

    def serve(self, offer: OfferServices, *, dedicated: bool) -> NoReturn:
        raise ValueError("An algorithm with an interaction node goes on without lost workers by itself.")

    # Views

    def start(
        self, settings: preflight.Facts, patience: float | None, kill_launched: Callable[[], None]
    ) -> None:
        """Found the job with the other ranks. If it is running already, this member stays out for now."""
        self._settings = settings
        self._node = ElasticNodes(self.admission.seat, self.device, self.admission.gather_in_node)
        try:
            membership = self.admission.found(settings, self._wiring)
        except Finished:
            self._exit_with_nothing_to_do(f"the job that rank {self.admission.rank} belongs to has finished")
        self.node = self.admission.seat.node
        self.nodes = self._node if self.admission.has_nodes else None
        if membership is not None:
            self._begin(membership, membership.first_view.names)
            self._adopt(membership.first_view.names)

    def keep_furthest(self, progress: Any) -> None:
        furthest = self.exchange(lambda: self._furthest(progress))
        if self._transactions is None or self._runs_alone or furthest == self._present:
            return
        self._transactions.narrow_roster(furthest)
        if self._names[self.rank] in furthest:
            self._adopt(furthest)
        else:
            self._runs_alone = True
        self.note_leader()

    def stops_at_gate(self) -> bool:
        """Whether to call ``next_view`` before the next step. All members of the roster get the same answer.

        Call it between every two steps. It is always True for a member that is out.
        """
        stops = self._transactions is None or self._runs_alone or self._transactions.stops_at_gate()
        self._is_node_out = self._transactions is None or self._end is not None
        if isinstance(self.nodes, ElasticNodes):
            # A node's devices learn of its eviction at different times, but must stop at the same step.
            self._is_node_out = self.nodes.any_device(self._is_node_out)
        if self._is_node_out and self._transactions is not None and self._end is None:
            self._transactions.membership.withdraw("its node was left behind")
        return stops or self._is_node_out

    def next_view(self) -> ViewChange | None:
        """Make the latest view's members the roster, and renumber the ranks. No exchange may be under way.

        A member that is out first joins the job, and is then among the ``newcomers``. Returns what has
        changed, or None if the others have gone on without this member meanwhile.
        """
        if self._is_node_out:
            self._join_running_job()
        assert self._transactions is not None
        # A member that holds the job's state contributes the old roster, and a newcomer None.
        old_rosters = self._transactions.renew_roster(None if self._runs_alone else self._names)
        if old_rosters is None:
            self._runs_alone = True
            return None
        old_roster = next(filter(None, old_rosters.values()), None)
        if old_roster is None:
            self.raise_for_lost_state()
        self._adopt(list(old_rosters))
        self.newcomers = {rank for rank, name in enumerate(self._names) if old_rosters[name] is None}
        return ViewChange(
            sorted(self.newcomers), [rank_of(name) for name in old_roster if name not in old_rosters]
        )

    def raise_for_lost_state(self) -> NoReturn:
        """Raise the error for a job in which only newcomers are left."""
        raise RuntimeError(
            "Every node that held the model was lost before this one had caught up. Start the job again "
            "from its last checkpoint."
        )

    @contextmanager
    def aside(self) -> Iterator[None]:
        """A context in which this member's collectives run alone, though the others still count it.

        A newcomer uses it to move its loop and load its state, which may call collectives that the others do
        not.
        """
        before = self._runs_alone
        self._runs_alone = True
        try:
            yield
        finally:
            self._runs_alone = before

    def require_membership(self) -> None:
        """At the end of training, exit if this member is out, since it does not hold the job's model."""
        if not self.is_in:
            refuse_to_rejoin(self._end)
            self._exit_with_nothing_to_do(f"the others finish the job without rank {self.admission.rank}")

    def report_error(self, error: BaseException) -> None:
        told = type(error).__name__ if self.keeps_errors_private else f"{error!r:.200}"
        self._leave(f"it raised {told}")

    def close(self, *, finished: bool) -> None:
        """Leave the job. Afterwards this member is out, but ``is_leader`` keeps its value."""
        self._leave(None if finished and self.is_in else "its script has ended")
        self._background.close()
        while self._routes:
            self._routes.popitem()[1].close()
        if self._node is not None:
            self._node.close()
        self.nodes = None
        self._node = None
        self.admission.close()

    def step_down(self, reason: str) -> None:
        """Leave the job and give up the leader's role, so that this member writes no more files."""
        self._leave(reason)
        self._led_at_the_end = False
        self.note_leader()

    @property
    def _end(self) -> Exception | None:
        """Why this member's stay has ended, or None if it goes on or has not begun."""
        return None if self._transactions is None else self._transactions.membership.end

    def _begin(self, membership: Membership, roster: list[str]) -> None:
        """Start a stay in the job, with its heartbeats. ``roster`` is empty when joining a running job."""
        transactions = Transactions(membership, roster, self._current)
        self._transactions = transactions
        self._lockstep = Lockstep(transactions)

        def on_view(before: View, view: View) -> None:
            transactions.announce(view)
            self.events.record_losses(before, view)

        membership.on_note = self._hear_note
        self.own_address = membership.mesh.own.addresses[0][0]
        membership.start(on_view, self.progress)

    def _adopt(self, oldest_first: list[str]) -> None:
        """Make these members the group's ranks, numbered in the order of their job ranks."""
        assert self._transactions is not None
        self._oldest_first = oldest_first
        self._names = sorted(oldest_first, key=rank_of)
        self._present = self._names
        self._transactions.roster = self._names
        self.rank = self._names.index(self._transactions.membership.name)
        self.size = len(self._names)
        self.job_ranks = [rank_of(name) for name in self._names]
        if isinstance(self.nodes, ElasticNodes):
            members = map(self._transactions.membership.mesh.member_named, self._names)
            self.nodes.regroup(list(members), self.rank)
        self._runs_alone = False

    def _join_running_job(self) -> None:
        """Get into the view as a new member, for the first time or after an eviction."""
        self._runs_alone = True
        end = self._end
        refuse_to_rejoin(end)
        try:
            if end is not None and not isinstance(end, Evicted):
                raise end
            if end is not None:
                log.warning(
                    "synclab: the others have gone on without rank %d, since %s. It joins them again.",
                    self.admission.rank,
                    end,
                )
                self.step_down("it joins again")
            self._begin(
                self.admission.join(self._settings, self._wiring, self._gather_members_of_node), roster=[]
            )
        except Finished:
            self._exit_with_nothing_to_do(f"the job that rank {self.admission.rank} belongs to has finished")

    def _gather_members_of_node(self, own: Member) -> list[Member]:
        return self.nodes.gather_members(own) if isinstance(self.nodes, ElasticNodes) else [own]

    def _exit_with_nothing_to_do(self, why: str) -> NoReturn:
        self.step_down("the job has finished")
        log.warning("synclab: %s, so it has nothing to do.", why)
        raise SystemExit(0)

    def _leave(self, reason: str | None) -> None:
        """End this member's stay. The others are told ``reason``; None means that the job has finished."""
        self._led_at_the_end = self.is_leader
        self._runs_alone = True
        transactions = self._transactions
        self._transactions = None
        if transactions is not None:
            transactions.membership.leave(reason)

    def _run_alone(self, work: Callable[[], Result], lane: str) -> tuple[Result, list[str]]:
        """Run ``work`` in an attempt whose only member is this one."""
        name = self._names[self.rank]
        token = self._current.set(Attempt(None, View(0, ()), [name], name, lane))
        try:
            return work(), [name]
        finally:
            self._current.reset(token)

    def _gather(self, value: Any) -> list[Any]:
        """Inside an exchange: a value for each rank, with the first present member's for the lost ones."""
        assert self.attempt is not None
        values = self.attempt.gather(value)
        stand_in = next(iter(values.values()))
        return [values.get(name, stand_in) for name in self._names]

    def _furthest(self, progress: Any) -> list[str]:
        """Inside an exchange: the names of the members with the greatest ``progress``."""
        assert self.attempt is not None
        values = self.attempt.gather(progress)
        return [name for name, theirs in values.items() if theirs == max(values.values())]

    def _means(self, tensors: list[Tensor]) -> list[Tensor]:
        def means() -> list[Tensor]:
            totals = [tensor.to(self.device, mean_dtype(tensor), copy=True) for tensor in tensors]
            for total in filter(Tensor.numel, totals):
                self._carrier.sum(Native(), total)
            return [total.div_(self._carrier.workers) for total in totals]

        return self.exchange(means)


def _ignore(_: object) -> None:
    pass
