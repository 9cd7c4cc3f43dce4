"""The replica group whose members come and go."""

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
    """Each collective counts for all members that live on or for none, and is tried again without a lost one.

    ``rank`` and ``size`` change only in ``next_view``, between two steps. Until then a lost member is in
    ``lost``, adds nothing to a sum, and is represented in a gather by the first of the others.

    A member that has yet to join, or that the others have left behind, is *out*. Its collectives then meet
    nobody, so training code needs no other path for it. It comes in at its next step.
    """

    is_elastic = True
    admits_nodes = True
    has_process_group = False

    def __init__(self, device: torch.device, admission: Admission, route: Route) -> None:
        """``route`` is the algorithm's, whose ports the members then listen on."""
        super().__init__(0, 1, admission.seat.node, device)
        warn_if_torch_is_untested()
        self.admission = admission
        admission.has_gpus = device.type == "cuda"
        self.job_size = admission.ranks
        self.job_ranks = [admission.rank]
        self.events = Events()
        self.step = 0
        """The cluster's, for messages."""
        self.newcomers: set[int] = set()
        """The ranks that do not hold the job's state yet."""
        self._wiring = Wiring(route.given, admission.ranks)
        self._current: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
        self._carrier = MeshCarrier(self._wiring, self._current.get)
        self._routes: dict[int, Route] = {}
        self._background = Background("synclab-gather")
        self._transactions: Transactions | None = None
        self._names = [f"{admission.rank}:"]
        """Of the ranks."""
        self._oldest_first = self._names
        self._present = self._names
        """Those that took part in the last exchange of the main lane."""
        self._is_aside = True
        self._led_at_the_end = False
        self._node: ElasticNodes | None = None
        self._is_node_out = False

    # Who is here

    @property
    def attempt(self) -> Attempt | None:
        """The one under way, inside an exchange."""
        return self._current.get()

    @property
    def is_in(self) -> bool:
        return not self._is_aside and self._transactions is not None and not isinstance(self._end, Evicted)

    @property
    def lost(self) -> set[int]:
        present = self._present if self.attempt is None else self.attempt.names
        return {rank for rank, name in enumerate(self._names) if name not in present}

    @property
    def leader(self) -> int:
        """The member that has trained longest."""
        others = self.lost | self.newcomers
        ranks = map(self._names.index, self._oldest_first)
        return next((rank for rank in ranks if rank not in others), self.rank)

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
        return self._names[rank]

    def node_of_each_rank(self) -> list[int]:
        """A node's number is the job's rank of its first device."""
        if self.size == 1:
            return [self.node]
        if self.nodes is None:
            return self.job_ranks
        return [self.job_ranks[node[0]] for node in self.nodes.members for _ in node]

    def arrange(self, meshes: set[tuple[int, ...]], gather: Callable[[Any], list[Any]]) -> None:
        if meshes:
            raise ValueError(
                "An elastic node holds the whole model, so it cannot be sharded. Remove one of the two."
            )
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
            return work()
        outcome = None
        if self._transactions is not None and not self._is_aside:
            prepare = partial(self._lockstep.watch, call=call, step=self.step)
            restore = restorer(undo)
            watch = prepare if lane == MAIN_LANE else _ignore
            outcome = self._transactions.run(work, lane, restore, watch, among)
            if outcome is None and lane == MAIN_LANE:
                self._is_aside = True
        result, names = outcome or self._run_alone(work, lane)
        if lane == MAIN_LANE:
            self._present = self._present if outcome is None else names
            self.note_leader()
        return result

    def see_through(self, save: Callable[[], None]) -> None:
        writer = self.leader
        save()
        if self.is_in and writer in self.lost:
            self.see_through(save)

    def gather(self, value: Any, *, to: int | None = None) -> list[Any]:
        values = self.exchange(partial(self._gather, value))
        return values if to in (None, self.rank) else []

    def tally(self, numbers: list[float]) -> list[list[float]]:
        """Through the coordinator, since a node that comes later needs it before it can join."""
        return self.admission.tally(numbers)

    def start_gather(self, numbers: Floats) -> Callable[[], Floats]:
        own = torch.from_numpy(numbers.astype(np.float64))

        def table() -> Floats:
            rows = self.exchange(partial(self._gather, own), lane="numbers")
            return torch.stack(rows).numpy()

        if self._is_aside or self.attempt is not None:
            rows = table()
            return lambda: rows
        return self._background.submit(table).result

    def send_note(self, job_rank: int, note: Any) -> None:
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
        """If the source is lost, the value is that of the first of the others."""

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
        """Of that rank's tensors, bit for bit. It is for use inside an exchange."""
        filled = {name: tensor for name, tensor in tensors.items() if tensor.numel()}
        if not filled:
            return {}
        flat = torch.cat([as_bytes(tensor).cpu() for tensor in filled.values()])
        self._carrier.sum(Native(), flat if self.rank == source else flat.zero_())
        parts = flat.split([tensor.nbytes for tensor in filled.values()])
        return {
            name: part.clone().view(tensor.dtype).view(tensor.shape)
            for (name, tensor), part in zip(filled.items(), parts, strict=True)
        }

    def connect(self, route: Route) -> Route:
        route = route.given
        if id(route) not in self._routes:
            used: Route = ViewRoute(route, self, lane=type(route).__name__)
            # A route with ports of its own is wired device by device.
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
        node = self._node = ElasticNodes(self.admission.seat, self.device, self.admission.meet_node)
        try:
            membership = self.admission.found(settings, self._wiring)
        except Finished:
            self._go_home(f"the job that rank {self.admission.rank} belongs to has finished")
        self.node = self.admission.seat.node
        self.nodes = node if self.admission.has_nodes else None
        if membership is not None:
            self._begin(membership, membership.first_view.names)
            self._adopt(membership.first_view.names)

    def keep_furthest(self, progress: Any) -> None:
        furthest = self.exchange(lambda: self._furthest(progress))
        if self._transactions is None or self._is_aside or furthest == self._present:
            return
        self._transactions.narrow_roster(furthest)
        if self._names[self.rank] in furthest:
            self._adopt(furthest)
        else:
            self._is_aside = True
        self.note_leader()

    def stops_at_gate(self) -> bool:
        """Between two steps: whether to call ``next_view`` here. All members that train get one answer."""
        stops = self._transactions is None or self._is_aside or self._transactions.stops_at_gate()
        self._is_node_out = self._transactions is None or self._end is not None
        if isinstance(self.nodes, ElasticNodes):
            # Its devices hear at different times that it is out, and must stop at the same step.
            self._is_node_out = self.nodes.any_device(self._is_node_out)
        if self._is_node_out and self._transactions is not None and self._end is None:
            self._transactions.membership.withdraw("its node was left behind")
        return stops or self._is_node_out

    def next_view(self) -> ViewChange | None:
        """Take up the latest view, with no exchange under way. A member that is out joins as a newcomer.

        None if the others have gone on without this member meanwhile.
        """
        if self._is_node_out:
            self._knock()
        assert self._transactions is not None
        notes = self._transactions.renew_roster(None if self._is_aside else self._names)
        if notes is None:
            self._is_aside = True
            return None
        before = next(filter(None, notes.values()), None)
        if before is None:
            self.raise_for_lost_state()
        self._adopt(list(notes))
        self.newcomers = {rank for rank, name in enumerate(self._names) if notes[name] is None}
        return ViewChange(sorted(self.newcomers), [rank_of(name) for name in before if name not in notes])

    def raise_for_lost_state(self) -> NoReturn:
        raise RuntimeError(
            "Every node that held the model was lost before this one had caught up. Start the job again "
            "from its last checkpoint."
        )

    @contextmanager
    def aside(self) -> Iterator[None]:
        """In here this member is out, though the others still count it."""
        before = self._is_aside
        self._is_aside = True
        try:
            yield
        finally:
            self._is_aside = before

    def require_membership(self) -> None:
        """At the end of training. A member that is out does not hold the job's model."""
        if not self.is_in:
            refuse_to_rejoin(self._end)
            self._go_home(f"the others finish the job without rank {self.admission.rank}")

    def explain(self, error: BaseException) -> None:
        told = type(error).__name__ if self.keeps_errors_private else f"{error!r:.200}"
        self._leave(f"it raised {told}")

    def close(self, *, finished: bool) -> None:
        """Afterwards this member is out, and stays the leader if it was."""
        self._leave(None if finished and self.is_in else "its script has ended")
        self._background.close()
        while self._routes:
            self._routes.popitem()[1].close()
        if self._node is not None:
            self._node.close()
        self.nodes = self._node = None
        self.admission.close()

    def step_down(self, reason: str) -> None:
        """Leave the job, as a member that is to write nothing more."""
        self._leave(reason)
        self._led_at_the_end = False
        self.note_leader()

    @property
    def _end(self) -> Exception | None:
        return None if self._transactions is None else self._transactions.membership.end

    def _begin(self, membership: Membership, roster: list[str]) -> None:
        transactions = self._transactions = Transactions(membership, roster, self._current)
        self._lockstep = Lockstep(transactions)

        def on_view(before: View, view: View) -> None:
            transactions.announce(view)
            self.events.record_losses(before, view)

        membership.on_note = self._hear_note
        self.own_address = membership.mesh.own.addresses[0][0]
        membership.start(on_view, self.progress)

    def _adopt(self, oldest_first: list[str]) -> None:
        assert self._transactions is not None
        self._oldest_first = oldest_first
        self._names = self._present = sorted(oldest_first, key=rank_of)
        self._transactions.roster = self._names
        self.rank = self._names.index(self._transactions.membership.name)
        self.size = len(self._names)
        self.job_ranks = [rank_of(name) for name in self._names]
        if isinstance(self.nodes, ElasticNodes):
            members = map(self._transactions.membership.mesh.member_named, self._names)
            self.nodes.regroup(list(members), self.rank)
        self._is_aside = False

    def _knock(self) -> None:
        self._is_aside = True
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
            self._begin(self.admission.join(self._settings, self._wiring, self._members_of_node), roster=[])
        except Finished:
            self._go_home(f"the job that rank {self.admission.rank} belongs to has finished")

    def _members_of_node(self, own: Member) -> list[Member]:
        return self.nodes.gather_members(own) if isinstance(self.nodes, ElasticNodes) else [own]

    def _go_home(self, why: str) -> NoReturn:
        self.step_down("the job has finished")
        log.warning("synclab: %s, so it has nothing to do.", why)
        raise SystemExit(0)

    def _leave(self, reason: str | None) -> None:
        """``reason`` is what the others are told. Without one, the job has finished."""
        self._led_at_the_end = self.is_leader
        self._is_aside = True
        transactions = self._transactions
        self._transactions = None
        if transactions is not None:
            transactions.membership.leave(reason)

    def _run_alone(self, work: Callable[[], Result], lane: str) -> tuple[Result, list[str]]:
        name = self._names[self.rank]
        token = self._current.set(Attempt(None, View(0, ()), [name], name, lane))
        try:
            return work(), [name]
        finally:
            self._current.reset(token)

    def _gather(self, value: Any) -> list[Any]:
        assert self.attempt is not None
        values = self.attempt.gather(value)
        stand_in = next(iter(values.values()))
        return [values.get(name, stand_in) for name in self._names]

    def _furthest(self, progress: Any) -> list[str]:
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
