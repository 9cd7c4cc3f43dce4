"""``Auto``, which measures the cluster, trains with the algorithm that suits it, and chooses again later.

``synclab.planner`` does the measuring, predicting and choosing. This file decides when to call it, and swaps
one algorithm for another between two steps. Every rank runs the same code, so all choose alike.
"""

import math
from collections.abc import Callable, Sequence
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
from synclab.planner.memory import JobFacts, Memory, Room, held_memory
from synclab.planner.prediction import predict
from synclab.planner.setting import Setting
from synclab.planner.watch import Watch

# If an exact all-reduce takes longer than this, lossy=True sends less even in the steps that are being timed.
_BEARABLE_SECONDS = 0.03
# Copies of the weights that the first step will allocate: the gradient, and the two moments of Adam.
_FIRST_STEP_COPIES = 3
# Memory set aside for a CPU's activations until a step has shown what they take, in fp32 copies of the model.
_ACTIVATION_RESERVE = Memory(-16)
# The batch size that the planner assumes where the loader does not tell its own.
_ASSUMED_BATCH_SIZE = 64
# After a node has joined, it is timed for this many steps before the choice is made again.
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
        self._latest_report = ""
        self._delegate: Algorithm = GradientSync()
        self._loss_bound: float | None = None
        self._link: tuple[float, float] | None = None
        """The measured bytes a second and seconds a hop."""

    def spec(self) -> Spec:
        return replace(self._delegate.spec(), auto="lossy" if self.lossy else "exact")

    def stats(self) -> Stats:
        explanation = "\n".join(filter(None, (self._explanation, self._latest_report)))
        delegate = self._delegate.stats()
        link = delegate.link or self._link
        return replace(delegate, explanation=explanation, loss_bound=self._loss_bound, link=link)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        group = replica.group
        self._value_bytes = probe.value_bytes_of(replica)
        self._link = None
        self._rooms: tuple[Room, ...] = ()
        """Each rank's free memory, or nothing if it has not been measured in this view."""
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
        """Why the replicas must stay identical, which rules out partial averaging, or None."""
        self._replace_delegate(self._initial_choice())

    def start(self) -> None:
        self._choice: Choice | None = None
        """None during the first steps, which are timed under ``_initial_choice``."""
        self._watch = Watch(self.replica.group)
        self._first_step = self.replica.step
        self._batches = 0
        self._step_to_choose_again: int | None = None
        self._explanation = ""
        self._latest_report = ""
        self._balance.rebalancing = False
        self._balance.stopwatch.enabled = self.replica.group.copies > 1
        self._loss_bound = None
        self._lockstep_reason = lockstep_reason(self.replica)
        self._replace_delegate(self._initial_choice())
        self._delegate.start()

    def after_batch(self, weight: float) -> None:
        if self._balance.stopwatch.has_ended_lap:
            self._batches += 1
        super().after_batch(weight)

    def after_step(self) -> None:
        super().after_step()
        self._watch.count_step()
        if self.replica.group.copies == 1:
            return
        if not self._balance.rebalancing:
            self._balance.speeds.read_laps()
            if self._choice is not None and self._choice.balance:
                self._return_to_equal_batches(self._choice)
        if self._should_choose():
            self._decide()

    def settle(self) -> None:
        self._watch.close()
        super().settle()

    def hand_over(self) -> Handover:
        weights, delegate_state = self._delegate.hand_over()
        own = {
            "held": asdict(self._delegate_choice),
            "choice": self._choice_as_dict(),
            "lockstep_reason": self._lockstep_reason,
            "link": self._link,
            "starts_lossy": self._starts_lossy,
            "explanation": self._explanation,
        }
        return Handover(weights, {"auto": own, "held": delegate_state})

    def join(self, shared: State) -> None:
        own = shared["auto"]
        self._choice = Choice(**own["choice"]) if own["choice"] else None
        self._lockstep_reason = own["lockstep_reason"]
        self._link = own["link"]
        self._starts_lossy = own["starts_lossy"]
        self._explanation = own["explanation"]
        self._rooms = ()
        self._replace_delegate(Choice(**own["held"]))
        self._delegate.join(shared["held"])

    def on_view(self, change: ViewChange) -> None:
        self._rooms = ()
        self._watch.restart()
        self._first_step = self.replica.step
        self._batches = 0
        if self._link is None and self._choice is None:
            # The job has grown from one node.
            self._measure_link()
        if self._choice is None and self._starts_lossy and self._delegate_choice == Choice():
            self._replace_delegate(self._initial_choice())
            self._delegate.start()
        else:
            self._delegate.on_view(change)
        choice = self._choice
        # A new node may call for balancing or partial averaging, where those are allowed and not yet in use.
        could_differ = choice is not None and (not choice.balance or (self.lossy and not choice.partial))
        if could_differ and (change.joined or self._step_to_choose_again):
            self._step_to_choose_again = self.replica.step + _STEPS_TO_TIME_A_NEWCOMER
        else:
            self._step_to_choose_again = None
        if choice is None or self._step_to_choose_again:
            self._balance.stopwatch.enabled = self.replica.group.copies > 1

    def finish(self) -> None:
        if isinstance(self._delegate, PartialAveraging) and self._choice is not None:
            self._report_progress(self._delegate)
        self._watch.close()
        super().finish()

    def shared_state(self) -> State:
        own = {"choice": self._choice_as_dict(), "lockstep_reason": self._lockstep_reason}
        return super().shared_state() | own

    def incompatibility(self, shared: State) -> str | None:
        choice = _stored_choice(shared)
        if self.lossy or choice.method.exact:
            return None
        return f"goes on with {choice.python}, which needs lossy=True"

    def load_state(self, shared: State, local: State) -> None:
        choice = _stored_choice(shared)
        self._lockstep_reason = self._lockstep_reason or shared["lockstep_reason"]
        if shared["choice"] or choice.partial:
            self._replace_delegate(choice)
            self._delegate.start()
            self._delegate.load_state(shared, local)
        if shared["choice"]:
            self._adopt(choice)
            self.replica.say(f"synclab goes on with {choice.python}, as in the checkpoint.")

    def measure(self) -> Setting:
        """Gather the devices' speeds, and probe the link if need be. All ranks call this."""
        steps = self.replica.step - self._first_step
        sizes = self._balance.sizes
        batch_size = _ASSUMED_BATCH_SIZE if sizes is None else sizes.batch_size
        speeds = self._balance.speeds
        batches_per_step = self._batches / steps
        if self._choice is None:
            batch_seconds = speeds.shortest_lap()
            link = self._link
        else:
            self._delegate.settle()
            batch_seconds = speeds.seconds_for(1 if sizes is None else batch_size)
            # Partial averaging follows the link by itself, and a probe would hold it up.
            link = self._link if self._choice.partial and self._step_to_choose_again else None
        gather = self._balance.gather_with_reasons
        # No batch is timed in a loop that fetches all of them before it trains on any.
        step_seconds = (
            batch_seconds * batches_per_step if self._batches else self._watch.shortest_step_seconds
        )
        return probe.measure(self.replica, self._routes["native"], gather, step_seconds, batch_size, link)

    def _should_choose(self) -> bool:
        """Whether to choose after this step. Under partial averaging it also prints any notable change."""
        delegate = self._delegate
        watch = self._watch
        if self._lockstep_reason and isinstance(delegate, PartialAveraging):
            return True
        if self._choice is None:
            return watch.has_measured()
        if self.replica.step == self._step_to_choose_again:
            return True
        if isinstance(delegate, PartialAveraging):
            if watch.should_report(delegate.plan, delegate.observed):
                self._report_progress(delegate)
            return watch.is_link_idle(delegate.budget, delegate.plan)
        return self.lossy and self._choice.method.exact and watch.has_slowed()

    def _measure_link(self) -> None:
        """Probe the link and the memory before the first step, to see whether to start lossy."""
        group = self.replica.group
        if not self.lossy or group.copies == 1:
            return
        model_values = sum(map(Tensor.numel, self.replica.parameters().values()))
        yet_to_allocate = Memory(-_FIRST_STEP_COPIES * self._value_bytes / 4)
        wait_for_rooms = probe.start_measuring_rooms(self.replica, yet_to_allocate)
        self._link = probe.connect_and_measure(group, self._routes["native"], model_values)
        self._rooms = wait_for_rooms()
        bytes_per_second, _ = self._link
        all_reduce_bytes = routes.Native().sum_cost(4 * model_values, group.replicas).port_bytes
        is_slow = all_reduce_bytes / bytes_per_second > _BEARABLE_SECONDS
        # Shards differ in size, so their ranks could disagree.
        self._starts_lossy = group.broadcast(is_slow) if group.sharded else is_slow
        if self._starts_lossy:
            # Sites take memory, so they must be known before the first choice.
            probe.learn_sites(group, self._link, model_values)

    def _measure_with_rooms(self) -> Setting:
        """``measure``, with each rank's free memory if a lossy method, which needs some, may be chosen."""
        if not self.lossy:
            return self.measure()
        in_use = held_memory(self._delegate.spec(), self._job_facts)
        wait_for_rooms = probe.start_measuring_rooms(self.replica, in_use)
        setting = self.measure()
        self._rooms = wait_for_rooms()
        return replace(setting, rooms=self._rooms)

    def _initial_choice(self) -> Choice:
        """The method for the steps that are being timed. On a slow link it is the one that sends least."""
        if not self._starts_lossy:
            return Choice()

        def fits(method: Spec) -> bool:
            rooms = self._rooms
            if method.engine == "partial":
                # Be cautious on CPUs, since partial averaging can do without acceleration for a few steps.
                rooms = tuple(
                    room.with_more(_ACTIVATION_RESERVE) if room.host is None else room for room in rooms
                )
            return all(room.placed(method, self.replica.group.size, self._job_facts) for room in rooms)

        ways = lossy_ways(self._constraints(), fits)
        return ways[-1] if ways else Choice()

    @property
    def _job_facts(self) -> JobFacts:
        links = self.replica.group.links
        in_sites = links is not None and links.are_unequal
        return JobFacts(self._value_bytes, in_sites=in_sites, own_data=self.own_data)

    def _constraints(self) -> Constraints:
        """What the model, the loader and the group would allow under ``lossy=True``."""
        constraints = Constraints(
            lossy=True, balance=not self._balance.unsplittable_reason, lockstep_reason=self._lockstep_reason
        )
        group = self.replica.group
        if sparse_layers(self.replica.module):
            return replace(constraints, routes=("native",), codecs=())
        # An elastic group's native route takes few hops already.
        if group.sharded or group.is_elastic or len(set(group.node_of_each_rank())) == 1:
            return replace(constraints, routes=("native",))
        return constraints

    def _decide(self) -> None:
        """Measure, choose, and switch to the choice. A new choice is explained to the user."""
        replica = self.replica
        balance = self._balance
        group = self.replica.group
        previous = self._choice
        setting = self._measure_with_rooms()
        self._link = setting.bytes_per_second, setting.hop_seconds
        lossy_constraints = self._constraints()
        allowed = replace(lossy_constraints, lossy=self.lossy, balance=not balance.reason_to_stay_equal)
        choice, step_seconds = self._choose(setting, allowed)
        # The trials of the loss and of a route take time, so only a choice that depends on one pays for it.
        if choice.balance:
            balance.examine_loss()
        if choice.balance and balance.reason_to_stay_equal:
            allowed = replace(allowed, balance=False)
            lossy_constraints = replace(lossy_constraints, balance=not balance.unsplittable_reason)
            choice, step_seconds = self._choose(setting, allowed)
        if choice.route != "native" and not self._is_really_faster(choice.route, setting):
            allowed = replace(allowed, routes=("native",))
            lossy_constraints = replace(lossy_constraints, routes=("native",))
            choice, step_seconds = self._choose(setting, allowed)
        # Unequal batches that were dealt can only be made equal again by following the speeds.
        choice = replace(choice, balance=choice.balance or balance.rebalancing)
        self._watch.begin(first=previous is None)
        self._step_to_choose_again = None
        if choice == previous:
            self._adopt(choice)
            return
        self._explanation = explain(choice, setting, allowed, lossy_constraints, self._equal_batches_reason())
        self._latest_report = ""
        replica.say(self._explanation)
        self._switch(choice)
        if choice.balance and not balance.rebalancing and balance.sizes is not None:
            # Start from the measured speeds, without waiting for the ranks' first regular reports.
            reports = Reports(setting.slopes, setting.overheads, *np.zeros((6, group.size)))
            balance.sizes.consider(reports, balance.next_index)
        self._adopt(choice)
        if isinstance(self._delegate, PartialAveraging):
            # The steps that it has timed had equal batches, which the next ones may not.
            self._delegate.budget.note_step(step_seconds)

    def _choose(self, setting: Setting, allowed: Constraints) -> tuple[Choice, float]:
        """Rank 0's choice and its predicted step, since unlike CPUs might round a close call differently."""
        choice = choose(setting, allowed)
        chosen: tuple[Choice, float] = self.replica.group.broadcast(
            (choice, predict(choice.method, setting).seconds)
        )
        return chosen

    def _equal_batches_reason(self) -> str | None:
        """Why batches must stay equal, with the argument that would change that, or None."""
        balance = self._balance
        if balance.unsplittable_reason or not balance.inexact_reason:
            return balance.unsplittable_reason
        if not balance.loss_is_unverified:
            return f"{balance.inexact_reason} lossy=True allows unequal ones."
        return (
            f"{balance.inexact_reason} lossy=True allows unequal ones, and so does reduction='mean' "
            "or 'sum', which says that the loss is one of the samples' own terms."
        )

    def _return_to_equal_batches(self, choice: Choice) -> None:
        self._choice = replace(choice, balance=False)
        reason = self._equal_batches_reason()
        self._latest_report = f"synclab, at step {self.replica.step:,}: batch sizes are equal again. {reason}"
        self.replica.say(self._latest_report)

    def _is_really_faster(self, name: str, setting: Setting) -> bool:
        """Time the route ``name`` against the native one.

        A prediction could mislead: on a fast link, the work of the host looks like latency.
        """
        self._delegate.settle()
        group = self.replica.group
        gain = probe.speed_up(
            self._route(name),
            self._route("native"),
            group.device,
            setting.layout.count,
            setting.bytes_per_second,
        )
        return bool(group.broadcast(gain > MARGIN))

    def _switch(self, choice: Choice) -> None:
        """Change over to the algorithm of ``choice``, after bringing the replicas back together."""
        replica = self.replica
        delegate = self._delegate
        if isinstance(delegate, PartialAveraging):
            if choice.partial and choice.accelerate == delegate.accelerate:
                delegate.balance = "batch" if choice.balance else None
                self._delegate_choice = choice
                return
            delegate.finish()
            if not choice.partial:
                # Under gradient sync, replicas stay identical only if their optimisers and loss scales are.
                copy_states_from_rank_zero(replica.optimizers, replica.group)
                if replica.scaler is not None:
                    replica.scaler.load_state_dict(replica.group.broadcast(replica.scaler.state_dict()))
        self._replace_delegate(choice)
        self._delegate.start()

    def _adopt(self, choice: Choice) -> None:
        """Record ``choice`` as the current one, and turn balancing and timing on or off to match."""
        self._choice = choice
        self._balance.rebalancing = choice.balance
        self._balance.stopwatch.enabled = choice.balance or self.lossy
        if isinstance(self._delegate, PartialAveraging):
            self._delegate.follow_sites()

    def _replace_delegate(self, choice: Choice) -> None:
        """Build and attach the algorithm of ``choice``, between two steps, while the replicas agree."""
        self._delegate.close()

        arguments: State = choice.arguments | {"route": self._unconnected_route(choice.route)}
        if choice.partial and self._rooms:
            room = self._rooms[self.replica.group.rank]
            arguments["offload"] = room.offloads(choice.method, self._job_facts)
        self._delegate = _algorithm_class(choice)(**arguments)
        self._delegate_choice = choice
        if isinstance(self._delegate, PartialAveraging):
            self._delegate.link = self._link
            self._delegate.on_unsafe = self._note_unsafe
        self._delegate.attach(self.replica)

    def _route(self, name: str) -> routes.Route:
        return self.replica.group.connect(self._unconnected_route(name))

    def _unconnected_route(self, name: str) -> routes.Route:
        """The one route object of that name, which all delegates share so that it is connected only once."""
        return self._routes.setdefault(name, routes.resolve(name))

    def _choice_as_dict(self) -> State | None:
        return None if self._choice is None else asdict(self._choice)

    def _note_unsafe(self, reason: str) -> None:
        self._lockstep_reason = reason

    def _report_progress(self, delegate: PartialAveraging) -> None:
        """Print how often partial averaging averages, and its bound on the loss."""
        bound = delegate.observed.loss_bound
        self._loss_bound = bound if math.isfinite(bound) else None
        self._latest_report = observed(self.replica.step, delegate.plan, delegate.observed)
        self.replica.say(self._latest_report)


def _algorithm_class(choice: Choice) -> Callable[..., Algorithm]:
    if choice.partial:
        return PartialAveraging
    if choice.every:
        return ModelAveraging
    return GradientSync


def _stored_choice(shared: State) -> Choice:
    """The choice in a checkpoint, or the initial method if it was saved before the first choice."""
    if shared.get("choice"):
        return Choice(**shared["choice"])
    # Partial averaging stores θ, and a boost of None if it does not accelerate.
    return Choice(partial="theta" in shared, accelerate=shared.get("boost", {}) is not None)
