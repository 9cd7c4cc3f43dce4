"""Measures the cluster, trains with the algorithm that suits it, and chooses again when that changes."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Literal

import numpy as np
from torch import Tensor

from synclab import routes
from synclab._checks import require_largest_batch, require_reduction, require_switch
from synclab.algorithms.delegating import Delegating
from synclab.algorithms.gradient_sync import GradientSync
from synclab.algorithms.model_averaging import ModelAveraging
from synclab.algorithms.partial_averaging import PartialAveraging
from synclab.balance.speeds import Reports
from synclab.core.algorithm import Algorithm, Handover, Replica, State
from synclab.core.batch_balance import needs_balance
from synclab.core.cut_check import CutCheck
from synclab.core.layers import sparse_layers
from synclab.core.optimizer_states import copy_states_from_rank_zero
from synclab.core.own_data.balance import balance_type
from synclab.core.refusals import lockstep_reason
from synclab.core.spec import Spec, Stats
from synclab.groups.base import ViewChange
from synclab.planner import probe
from synclab.planner.choice import MARGIN, Choice, Constraints, choose, lossy_ways
from synclab.planner.explanation import explain, observed
from synclab.planner.memory import Memory, Room, held_memory
from synclab.planner.prediction import predict
from synclab.planner.setting import Setting
from synclab.planner.watch import Watch

# Where an exact exchange takes longer than this, not even the first steps make one.
_BEARABLE_SECONDS = 0.03
# Copies of the weights that the first step will bring: the gradient, and an optimiser like Adam.
_COPIES_TO_COME = 3
# What the activations of a step on a CPU may take, before any step has shown it.
_ACTIVATIONS = Memory(-16)
# After a node has joined, it is timed for this many steps.
_STEPS_TO_TIME_A_NEWCOMER = 6


class Auto(Delegating):
    """Measures devices and links in the first steps, and then trains with the algorithm that suits them.

    It prints what it chose and why. The choice is kept in checkpoints, and made anew on another number of
    ranks. By default the updates are DDP's: batches become unequal only once a trial has shown that the loss
    allows it, and equal again as soon as it no longer does.

    Args:
        lossy: Allow updates that are not DDP's: partial averaging, compressed gradients where replicas cannot
            safely train alone, and unequal batches even where they change the gradient. DDP's updates are
            kept while they are predicted to be within 5% as fast.
        max_batch_size: The most samples that fit a device at once: one number, or one for each rank. A larger
            share runs as micro-batches. With ``None``, a GPU's limit is estimated after the first batch.
        reduction: ``"mean"`` or ``"sum"``: how the loss adds up the samples' own terms. With ``None``, a
            trial on one batch finds that out.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    state_name = "auto"

    def __init__(
        self,
        *,
        lossy: bool = False,
        max_batch_size: int | Sequence[int] | None = None,
        reduction: Literal["mean", "sum"] | None = None,
        elastic: bool = False,
        coordinator: str | None = None,
        own_data: bool = False,
    ) -> None:
        super().__init__(elastic=elastic, coordinator=coordinator, own_data=own_data)
        require_reduction(reduction)
        require_largest_batch(max_batch_size)
        self.max_batch_size = max_batch_size
        self.reduction = reduction
        require_switch("lossy", lossy)
        self.lossy = lossy
        self._explanation = ""
        self._news = ""
        self._held: Algorithm = GradientSync()
        self._loss_bound: float | None = None
        self._link: tuple[float, float] | None = None

    def spec(self) -> Spec:
        return replace(self._held.spec(), auto="lossy" if self.lossy else "exact")

    def stats(self) -> Stats:
        explanation = "\n".join(filter(None, (self._explanation, self._news)))
        held = self._held.stats()
        link = held.link or self._link
        return replace(held, explanation=explanation, loss_bound=self._loss_bound, link=link)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        group = replica.group
        self._value_bytes = probe.value_bytes_of(replica)
        self._link = None
        self._rooms: tuple[Room, ...] = ()
        self._starts_lossy = False
        self._routes: dict[str, routes.Route] = {"native": routes.Native()}
        self._measure_link()
        check = CutCheck(group, replica.module, replica.loss_of, self.reduction)
        self._balance = balance_type(self.own_data)(
            group, replica.module, self.max_batch_size, optional=True, exact=not self.lossy, check=check
        )
        if needs_balance(group, self.max_batch_size):
            replica.shares = self._balance
        self._lockstep_reason: str | None = None
        self._hold(self._first_choice())

    def start(self) -> None:
        self._choice: Choice | None = None
        self._watch = Watch(self.replica.group)
        self._first_step = self.replica.step
        self._batches = 0
        self._step_to_choose_again: int | None = None
        self._explanation = self._news = ""
        self._balance.follows = False
        self._balance.stopwatch.enabled = self.replica.group.copies > 1
        self._loss_bound = None
        self._lockstep_reason = lockstep_reason(self.replica)
        self._hold(self._first_choice())
        self._held.start()

    def after_batch(self, weight: float) -> None:
        self._batches += self._balance.stopwatch.has_ended_lap
        super().after_batch(weight)

    def after_step(self) -> None:
        held = self._held
        watch = self._watch
        super().after_step()
        watch.count_step()
        if self.replica.group.copies == 1:
            return
        if not self._balance.follows:
            self._balance.speeds.read_laps()
            if self._choice is not None and self._choice.balance:
                self._return_to_equal_batches(self._choice)
        if self._lockstep_reason and isinstance(held, PartialAveraging):
            due = True
        elif self._choice is None:
            due = watch.has_measured()
        elif self.replica.step == self._step_to_choose_again:
            due = True
        elif isinstance(held, PartialAveraging):
            if watch.is_news(held.plan, held.observed):
                self._tell(held)
            due = watch.has_room(held.budget, held.plan)
        else:
            due = self.lossy and self._choice.method.exact and watch.has_slowed()
        if due:
            self._decide()

    def settle(self) -> None:
        self._watch.close()
        super().settle()

    def hand_over(self) -> Handover:
        weights, shared = self._held.hand_over()
        own = {
            "held": asdict(self._held_choice),
            "choice": self._choice and asdict(self._choice),
            "lockstep_reason": self._lockstep_reason,
            "link": self._link,
            "starts_lossy": self._starts_lossy,
            "explanation": self._explanation,
        }
        return Handover(weights, {"auto": own, "held": shared})

    def join(self, shared: State) -> None:
        own = shared["auto"]
        self._choice = own["choice"] and Choice(**own["choice"])
        self._lockstep_reason = own["lockstep_reason"]
        self._link = own["link"]
        self._starts_lossy = own["starts_lossy"]
        self._explanation = own["explanation"]
        self._rooms = ()
        self._hold(Choice(**own["held"]))
        self._held.join(shared["held"])

    def on_view(self, change: ViewChange) -> None:
        self._rooms = ()
        self._watch.restart()
        self._first_step = self.replica.step
        self._batches = 0
        if self._link is None and self._choice is None:
            # The job has grown from one node.
            self._measure_link()
        if self._choice is None and self._starts_lossy and self._held_choice == Choice():
            self._hold(self._first_choice())
            self._held.start()
        else:
            self._held.on_view(change)
        choice = self._choice
        could_differ = choice is not None and (not choice.balance or (self.lossy and not choice.partial))
        if could_differ and (change.joined or self._step_to_choose_again):
            self._step_to_choose_again = self.replica.step + _STEPS_TO_TIME_A_NEWCOMER
        else:
            self._step_to_choose_again = None
        if choice is None or self._step_to_choose_again:
            self._balance.stopwatch.enabled = self.replica.group.copies > 1

    def finish(self) -> None:
        if isinstance(self._held, PartialAveraging) and self._choice is not None:
            self._tell(self._held)
        self._watch.close()
        super().finish()

    def shared_state(self) -> State:
        own = {"choice": self._choice and asdict(self._choice), "lockstep_reason": self._lockstep_reason}
        return super().shared_state() | own

    def obstacle_to_loading(self, shared: State) -> str | None:
        choice = _stored_choice(shared)
        usable = self.lossy or choice.method.exact
        return None if usable else f"goes on with {choice.python}, which needs lossy=True"

    def load_state(self, shared: State, local: State) -> None:
        choice = _stored_choice(shared)
        self._lockstep_reason = self._lockstep_reason or shared.get("lockstep_reason")
        if shared["choice"] or choice.partial:
            self._hold(choice)
            self._held.start()
            self._held.load_state(shared, local)
        if shared["choice"]:
            self._adopt(choice)
            self.replica.say(f"synclab goes on with {choice.python}, as in the checkpoint.")

    def measure(self) -> Setting:
        steps = self.replica.step - self._first_step
        sizes = self._balance.sizes
        batch_size = 64 if sizes is None else sizes.batch_size
        speeds = self._balance.speeds
        batches = self._batches / steps
        if self._choice is None:
            seconds = speeds.shortest_lap()
            link = self._link
        else:
            self._held.settle()
            seconds = speeds.seconds_for(1 if sizes is None else batch_size)
            # Partial averaging follows the link by itself, and a probe would hold it up.
            link = self._link if self._choice.partial and self._step_to_choose_again else None
        gather = self._balance.gather_with_obstacles
        return probe.measure(
            self.replica, self._routes["native"], gather, seconds * batches, batch_size, link
        )

    def _measure_link(self) -> None:
        """Before the first steps on several ranks, which must not wait long for a slow link."""
        group = self.replica.group
        if not self.lossy or group.copies == 1:
            return
        values = sum(map(Tensor.numel, self.replica.parameters().values()))
        rooms = probe.start_measuring_rooms(self.replica, Memory(-_COPIES_TO_COME * self._value_bytes / 4))
        self._link = probe.connect_and_measure(group, self._routes["native"], values)
        self._rooms = rooms()
        exchange = routes.Native().sum_cost(4 * values, group.replicas).port_bytes / self._link[0]
        # Shards differ in size.
        is_slow = exchange > _BEARABLE_SECONDS
        self._starts_lossy = group.broadcast(is_slow) if group.sharded else is_slow

    def _measure_with_rooms(self) -> Setting:
        if not self.lossy:
            return self.measure()
        rooms = probe.start_measuring_rooms(self.replica, held_memory(self._held.spec(), self._value_bytes))
        setting = self.measure()
        self._rooms = rooms()
        return replace(setting, rooms=self._rooms)

    def _first_choice(self) -> Choice:
        """For the steps that are being timed. On a slow link it sends as little as it can."""
        if not self._starts_lossy:
            return Choice()

        def fits(method: Spec) -> bool:
            rooms = self._rooms
            if method.engine == "partial":
                # Partial averaging can do without acceleration for a few steps.
                rooms = tuple(room.with_more(_ACTIVATIONS) if room.host is None else room for room in rooms)
            return all(room.placed(method, self.replica.group.size, self._value_bytes) for room in rooms)

        ways = lossy_ways(self._constraints(), fits)
        return ways[-1] if ways else Choice()

    def _constraints(self) -> Constraints:
        """What ``lossy=True`` would allow."""
        constraints = Constraints(True, not self._balance.obstacle, lockstep_reason=self._lockstep_reason)
        group = self.replica.group
        if sparse_layers(self.replica.module):
            return replace(constraints, routes=("native",), codecs=())
        # An elastic group's native route takes few hops already.
        if group.sharded or group.is_elastic or len(set(group.node_of_each_rank())) == 1:
            return replace(constraints, routes=("native",))
        return constraints

    def _decide(self) -> None:
        replica = self.replica
        balance = self._balance
        group = self.replica.group
        before = self._choice
        setting = self._measure_with_rooms()
        self._link = setting.bytes_per_second, setting.hop_seconds
        if_lossy = self._constraints()
        allowed = replace(if_lossy, lossy=self.lossy, balance=not balance.reason_to_stay_equal)
        choice, step_seconds = self._choose(setting, allowed)
        if choice.balance:
            balance.examine_loss()
        if choice.balance and balance.reason_to_stay_equal:
            allowed = replace(allowed, balance=False)
            if_lossy = replace(if_lossy, balance=not balance.obstacle)
            choice, step_seconds = self._choose(setting, allowed)
        if choice.route != "native" and not self._is_really_faster(choice.route, setting):
            allowed, if_lossy = (replace(each, routes=("native",)) for each in (allowed, if_lossy))
            choice, step_seconds = self._choose(setting, allowed)
        # Unequal batches that were dealt can only be made equal again by following the speeds.
        choice = replace(choice, balance=choice.balance or balance.follows)
        self._watch.begin(first=before is None)
        self._step_to_choose_again = None
        if choice == before:
            self._adopt(choice)
            return
        self._explanation = explain(choice, setting, allowed, if_lossy, self._why_equal())
        self._news = ""
        replica.say(self._explanation)
        self._switch(choice)
        if choice.balance and not balance.follows and balance.sizes is not None:
            reports = Reports(setting.slopes, setting.overheads, *np.zeros((6, group.size)))
            balance.sizes.consider(reports, balance.next_index)
        self._adopt(choice)
        if isinstance(self._held, PartialAveraging):
            # The steps that it has timed had equal batches, which the next ones may not.
            self._held.budget.note_step(step_seconds)

    def _choose(self, setting: Setting, allowed: Constraints) -> tuple[Choice, float]:
        """Rank 0's choice and its predicted step, since unlike CPUs might round a close call differently."""
        choice = choose(setting, allowed)
        chosen: tuple[Choice, float] = self.replica.group.broadcast(
            (choice, predict(choice.method, setting).seconds)
        )
        return chosen

    def _why_equal(self) -> str | None:
        balance = self._balance
        if balance.obstacle or not balance.doubt:
            return balance.obstacle
        if not balance.doubts_loss:
            return f"{balance.doubt} lossy=True allows unequal ones."
        return (
            f"{balance.doubt} lossy=True allows unequal ones, and so does reduction='mean' or 'sum', which "
            "says that the loss is one of the samples' own terms."
        )

    def _return_to_equal_batches(self, choice: Choice) -> None:
        self._choice = replace(choice, balance=False)
        self._news = (
            f"synclab, at step {self.replica.step:,}: batch sizes are equal again. {self._why_equal()}"
        )
        self.replica.say(self._news)

    def _is_really_faster(self, name: str, setting: Setting) -> bool:
        """On a fast link the host's own work looks like latency, which no other route saves."""
        self._held.settle()
        group = self.replica.group
        size = (setting.layout.count, setting.bytes_per_second)
        gain = probe.speed_up(self._route(name), self._route("native"), group.device, *size)
        return bool(group.broadcast(gain > MARGIN))

    def _switch(self, choice: Choice) -> None:
        replica = self.replica
        held = self._held
        if isinstance(held, PartialAveraging):
            if choice.partial and choice.accelerate == held.accelerate:
                held.balance = "batch" if choice.balance else None
                self._held_choice = choice
                return
            held.finish()
        if isinstance(held, PartialAveraging) and not choice.partial:
            copy_states_from_rank_zero(replica.optimizers, replica.group)
            if replica.scaler is not None:
                replica.scaler.load_state_dict(replica.group.broadcast(replica.scaler.state_dict()))
        self._hold(choice)
        self._held.start()

    def _adopt(self, choice: Choice) -> None:
        self._choice = choice
        self._balance.follows = choice.balance
        self._balance.stopwatch.enabled = choice.balance or self.lossy
        if isinstance(self._held, PartialAveraging):
            self._held.follow_sites()

    def _hold(self, choice: Choice) -> None:
        """Between two steps, while the replicas agree."""
        self._held.close()
        kind = PartialAveraging if choice.partial else ModelAveraging if choice.every else GradientSync
        arguments: State = choice.arguments | {"route": self._unconnected_route(choice.route)}
        if choice.partial and self._rooms:
            room = self._rooms[self.replica.group.rank]
            arguments["offload"] = room.offloads(choice.method, self._value_bytes)
        self._held = kind(**arguments)
        self._held_choice = choice
        if isinstance(self._held, PartialAveraging):
            self._held.link = self._link
            self._held.on_unsafe = self._note_unsafe
        self._held.attach(self.replica)

    def _route(self, name: str) -> routes.Route:
        return self.replica.group.connect(self._unconnected_route(name))

    def _unconnected_route(self, name: str) -> routes.Route:
        return self._routes.setdefault(name, routes.resolve(name))

    def _note_unsafe(self, reason: str) -> None:
        self._lockstep_reason = reason

    def _tell(self, held: PartialAveraging) -> None:
        bound = held.observed.loss_bound
        self._loss_bound = bound if math.isfinite(bound) else None
        self._news = observed(self.replica.step, held.plan, held.observed)
        self.replica.say(self._news)


def _stored_choice(shared: State) -> Choice:
    """Before the first choice, it is what the run began with."""
    began_with = {"partial": "theta" in shared, "accelerate": shared.get("boost", {}) is not None}
    return Choice(**shared.get("choice") or began_with)
