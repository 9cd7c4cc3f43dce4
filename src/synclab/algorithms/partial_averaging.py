"""Partial averaging: at every step, replicas average as much of the model as the link carries meanwhile."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Literal

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab import routes
from synclab._checks import is_number, require, require_largest_batch, require_switch
from synclab.core.algorithm import Algorithm, Handover, Replica, State
from synclab.core.batch_balance import BatchBalance, needs_balance
from synclab.core.optimizer_modes import in_modes, modes_of
from synclab.core.own_data.balance import balance_type
from synclab.core.own_data.correction import Correction, correction_for
from synclab.core.partial import migration
from synclab.core.partial.budget import LEAN_ROOM, ROOM, SLACK, Budget, Plan
from synclab.core.partial.drift import DriftLoss
from synclab.core.partial.mean import Mean
from synclab.core.partial.mixing import Mixing, share_of_drift_left
from synclab.core.partial.observations import Observations
from synclab.core.partial.quantiser import DISTORTION
from synclab.core.partial.report import Report
from synclab.core.partial.schedule import USUAL_BITS, Schedule
from synclab.core.partial.shadows import Shadows
from synclab.core.partial.tiers import Tiers
from synclab.core.partial.weights import Weights
from synclab.core.spec import Spec, Stats
from synclab.core.storage import Storage
from synclab.groups.base import ViewChange
from synclab.planner import probe
from synclab.routes import Route

_WEIGHT_MEMORY = 0.7
_TIMED_STEPS = 3
# Beyond this many steps between two averages, a mean in more bits would cost more time than it gains.
_RARE_STEPS = 12
_OVERWRITES = "The optimiser computes the weights from a state of its own, and so would undo every average."


class PartialAveraging(Algorithm):
    """Averages a fragment of the model at every step, in a few bits, while the next steps run.

    Replica i has the weights x and the share w of the samples. All know θ, which starts as their common
    weights. The optimiser is a black box: all that the rule knows of it is the step u that it took.

    Lead, at every step. With c the cosine between successive steps, and a the steps that progress needs to
    reach the other replicas, momentum is going to carry x further by

        r = u · c (1 − cᵃ) / (1 − c),    and the next gradient is taken at x + 0.7 r.

    Average, for the next blocks of the model. What the rounding Q loses stays in x, and is offered again:

        q = Q(x + r − θ),    d = Σ w q,    and on arrival    θ ← θ + d,    x ← x + d − q.

    Boost, for each matrix, when its d have added up to D over n ≥ 3.5 steps. With μ = 0.89ⁿ,

        B ← F(μ B + D),    and both θ and x move by    9 (1 − μ) · (k − 1/k) · t · p · B.

    F divides each singular value s by 1 + s² / (0.37 · mean s²), which leaves the steep directions alone.
    k² = Σ w |q|² / |d|² is how far averaging shortens a move. The trust t, from 0 to 1, falls while the next
    d opposes B. p falls from 1 to 0 as (mean s²)² / mean s⁴ rises from 0.6 to 1.1 times white noise's.
    ``synclab.core.partial.naive`` is this rule in plain form.

    Replicas that drift further apart than a fifth of the weights' length take a smaller share of u.

    While it follows the link over the native route, it also looks for sites: nodes whose links to each other
    are far faster than those to the rest. Each site's sum then crosses once, and its replicas are averaged
    among themselves in between, as ``synclab.core.partial.mixing`` says.

    It builds on partial model averaging (https://arxiv.org/abs/2201.03789), CocktailSGD's compressed
    distance from a shared copy (https://proceedings.mlr.press/v202/wang23t.html), DANA's gradients taken
    ahead (https://arxiv.org/abs/1907.11612), DiLoCo's outer momentum (https://arxiv.org/abs/2311.08105),
    and IsoLoCo's flattened spectrum (https://arxiv.org/abs/2607.03011).

    Args:
        every: The number of steps in which each weight is averaged once: 1 or more, and not only whole
            numbers. With a number, the result does not depend on timing, and ranks wait if the link is too
            slow. ``None`` follows the link, step by step.
        bits: 2, 4 or 8 for each weight, plus a quarter of a bit for its block's scale. ``None`` is 4 with a
            given ``every``, and otherwise weighs the observed rounding error against the replicas' drift.
        accelerate: Use the lead and the boost. ``False`` only averages, and goes on from the mean after a
            validation or a checkpoint. That learns more slowly, and keeps only one copy of the model, θ.
        offload: Keep all state but the lead in host memory, so that a GPU holds about as much as under DDP.
            It may differ between ranks, and changes no result.
        balance: ``"batch"`` sizes batches by speed, and weights the replicas by their samples. ``None`` keeps
            batches equal.
        max_batch_size: With ``balance="batch"``, the most samples that fit a device at once: one number, or
            one for each rank. A larger share runs as micro-batches.
        route: How the bytes travel: ``"native"``, ``"ring"``, ``"sharded_ps"``, ``"ps"``, or an object from
            ``synclab.routes``.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    state_name = "partial"
    _weights: Weights
    _correction: Correction | None = None

    def __init__(
        self,
        *,
        every: float | None = None,
        bits: int | None = None,
        accelerate: bool = True,
        offload: bool = True,
        balance: Literal["batch"] | None = None,
        max_batch_size: int | Sequence[int] | None = None,
        route: str | Route = "native",
        elastic: bool = False,
        coordinator: str | None = None,
        own_data: bool = False,
    ) -> None:
        super().__init__(elastic=elastic, coordinator=coordinator, own_data=own_data)
        require(every is None or (is_number(every) and every >= 1), "every", every, "1 or more, or None")
        require(
            bits is None or (isinstance(bits, int) and bits in DISTORTION), "bits", bits, "2, 4, 8 or None"
        )
        require_switch("accelerate", accelerate)
        require_switch("offload", offload)
        require(balance in (None, "batch"), "balance", balance, "'batch' or None")
        require_largest_batch(max_batch_size, balance)
        self.every = every
        self.bits = bits
        self.accelerate = accelerate
        self.offload = offload
        self.balance = balance
        self.max_batch_size = max_batch_size
        self.route = routes.resolve(route)
        self.link: tuple[float, float] | None = None
        """Bytes a second and seconds a hop, to start from."""
        self.on_unsafe: Callable[[str], None] = _refuse
        """Hears, on all ranks after the same step, why the replicas cannot train alone."""
        self._schedule: Schedule | None = None
        self._mixing: Mixing | None = None
        self._tiers = Tiers(self.route)
        self._has_updated = False
        self._apart = False

    @property
    def budget(self) -> Budget:
        return self._running.budget

    @property
    def plan(self) -> Plan:
        return self._running.plan

    @property
    def observed(self) -> Observations:
        return self._running.observed

    def spec(self) -> Spec:
        bits = self.bits or (USUAL_BITS if self.every else None)
        return Spec(
            "partial",
            self.route,
            balance=self.balance,
            every=self.every or 1,
            overlap=True,
            bits=bits,
            follows_link=not self.every,
            offload=self.offload,
            accelerate=self.accelerate,
        )

    def stats(self) -> Stats:
        if not self._apart:
            return Stats()
        figures = {
            "every": self.plan.every,
            "bits": self.plan.bits,
            "drift_loss": self.observed.drift_loss,
            "spread": self.observed.spread,
            "pace": self.observed.pace,
        }
        if self._mixing is not None and self._mixing.schedule.plan.blocks:
            figures["every_in_site"] = self._mixing.schedule.plan.every
        metrics = {f"partial/{name}": value for name, value in figures.items()}
        bound = self.observed.loss_bound if math.isfinite(self.observed.loss_bound) else None
        return Stats(agreed=False, metrics=metrics, loss_bound=bound, link=self.link)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        # Between sites, the native route is not used, and connecting it would take long.
        self.route = self.route.given if self._follows_sites else replica.group.connect(self.route)
        self._tiers = Tiers(self.route)
        if (
            self.balance
            and needs_balance(replica.group, self.max_batch_size)
            and not isinstance(replica.shares, BatchBalance)
        ):
            replica.shares = balance_type(self.own_data)(replica.group, replica.module, self.max_batch_size)

    def start(self) -> None:
        self.close()
        group = self.replica.group
        trained = self.replica.parameters()
        if group.copies == 1:
            return
        if self.link is None and self.every is None:
            self.link = probe.connect_and_measure(group, self.route, sum(map(Tensor.numel, trained.values())))
        self._look_for_sites()
        self._begin(set(trained))

    def after_backward(self) -> None:
        if self._schedule is not None:
            self._drift.note_gradient(self._schedule.next_to_arrive(), self._weights, self.replica.scaler)

    def before_update(self, optimizer: Optimizer) -> None:
        if self._schedule is not None and (numbers := self._weights.stepped_by(optimizer)):
            self._weights.before_update(optimizer, numbers)
            if self._correction is not None:
                self._correction.before_update(numbers)

    @torch.no_grad()
    def after_update(self, optimizer: Optimizer) -> None:
        if self._schedule is None or not (numbers := self._weights.stepped_by(optimizer)):
            return
        self._apart = True
        self._weights.after_update(optimizer, numbers, self.plan.age, self.observed.pace)
        # With several optimisers, each of those that follow makes the corrections to its own tensors.
        if not self._has_updated:
            # Replicas that are mixed need the same θ in each step, so none may take it up early.
            early = self._schedule.is_patient and self._mixing is None
            self._receive(self._schedule.steps + 1, early=early)
            if self._mixing is not None:
                self._mixing.receive_in_update()
        self._has_updated = True
        with self._schedule.coding.running():
            self._weights.correct(numbers)

    @torch.no_grad()
    def after_step(self) -> None:
        if (schedule := self._schedule) is None:
            return
        self._apart = True
        self._has_updated = False
        group = self.replica.group
        share = self.replica.shares.fraction() * group.size / group.copies
        self._weight += (1 - _WEIGHT_MEMORY) * (share - self._weight)
        if self._correction is not None:
            self._correction.after_step(self._weight)
        schedule.end_step()
        if schedule.needs_step_time and schedule.steps >= _TIMED_STEPS:
            self.budget.note_step(max(group.gather(schedule.step_seconds)))
        self._receive(schedule.steps)
        if self._mixing is not None:
            self._mixing.end_step(schedule)
        summaries = schedule.summaries(may_slow=self.accelerate and not self._weights.shadows)
        if any(summary.overwrites for summary in summaries):
            self.on_unsafe(_OVERWRITES)
        elif any(summary.jumps for summary in summaries):
            self.on_load()
        elif any(parameter.requires_grad for parameter in self._frozen):
            self._agree(keep_own=False, restart=False)
            self._restart({*self._weights.names, *self.replica.parameters()})
        elif self.budget.blocks:
            self._send(schedule)
            if self._mixing is not None and (fragment := self._mixing.depart()) is not None:
                self._correct(self._mixing.schedule)
                self._mixing.send(fragment, self._weight)

    @torch.no_grad()
    def on_load(self) -> None:
        if self._schedule is not None:
            self.settle()
            tensors = self.replica.tensors()
            self._mean.put_exactly({name: tensors[name] for name in self._weights.names})
            self.replica.group.average_where_different(tensors)
            # What was seen may be that of a divergence, which the load has undone.
            self._schedule.observed = Observations()
            self._restart({*self._weights.names, *self.replica.parameters()})

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with ExitStack() as stack:
            for schedule in self._schedules:
                stack.enter_context(schedule.waiting())
            yield

    def settle(self) -> None:
        """Wait until the routes are free."""
        with self._stopwatches_paused():
            for schedule in self._schedules:
                schedule.settle()
            if self._correction is not None:
                self._correction.settle()

    def hand_over(self) -> Handover:
        """All ranks round θ to 8 bits, in which it then travels. Each replica offers the rest again."""
        if self._schedule is None:
            return Handover(self.replica.tensors(), {"link": self.link})
        weights = self._weights
        self._receive_all()
        with self.replica.edits.own_changes():
            weights.correct()
        self._schedule.restart(weights.blocks)
        self._apart = True
        shared = {"link": self.link, "schedule": self._schedule.state_dict(), "names": weights.names}
        others = {
            name: tensor for name, tensor in self.replica.tensors().items() if name not in weights.names
        }
        return Handover(others, shared | weights.hand_over())

    def join(self, shared: State) -> None:
        self.close()
        self.link = shared["link"]
        if "schedule" in shared:
            self._begin(set(shared["names"]))
            self._weights.join(shared)
            self._running.budget = Budget(**shared["schedule"]["budget"])
            self._running.load_state_dict(shared["schedule"])
            self._apart = True

    def on_view(self, change: ViewChange) -> None:
        group = self.replica.group
        if self._schedule is None:
            self.start()
        else:
            self._weight = 1 / group.copies
            self._correction = correction_for(self.replica, self._weights)
            self._look_for_sites()
            self.follow_sites()
            self.budget.change_nodes(self._tiers.among_all, self._tiers.senders(group))
            if self._mixing is not None:
                self._mixing.receive(math.inf)
            self._restart_mixing()

    def follow_sites(self) -> None:
        """Keep θ and change the routes, if the group has found other sites. All ranks call this."""
        before = self._schedule
        if before is None or not self._has_other_sites:
            return
        self._receive_all()
        before.close()
        self._schedule = self._new_schedule()
        self._schedule.budget.step_seconds = before.budget.step_seconds
        self._schedule.observed = before.observed
        self._schedule.restart(self._weights.blocks)
        self._restart_mixing()

    def agree(self) -> dict[str, Tensor]:
        """The replicas' weighted mean."""
        return self._agree(keep_own=self.accelerate)

    def estimate_agreed(self) -> dict[str, Tensor]:
        """θ, plus the share of this replica's distance from it that the replicas have had in common."""
        if self._schedule is None or not self._apart or self._weights.shadows:
            return {}
        edits = self.replica.edits
        common = 1 / self.observed.shortening**2
        return self._mean.put_estimate(edits.edited() | edits.pending(), common)

    def finish(self) -> None:
        self._agree(keep_own=False, restart=False)
        self.close()

    def close(self) -> None:
        if self._schedule is not None:
            for schedule in self._schedules:
                schedule.close()
            self.replica.edits.watch({})
            self._allow_single_samples(False)
            self._weights.theta.close()
            del self._weights, self._drift
        self._correction = None
        self._schedule = None
        self._mixing = None
        self._apart = False

    def shared_state(self) -> State:
        if self._schedule is None:
            return {}
        # The exchanges that are on their way change the boost.
        self.settle()
        boost = self._weights.boost
        return {
            "names": self._weights.names,
            "theta": self._weights.theta.whole(),
            "boost": boost and boost.state_dict(),
        }

    def local_state(self) -> State:
        if self._schedule is None:
            return {}
        parts = {"schedule": self._schedule.state_dict(), "weights": self._weights.state_dict()}
        if self._correction is not None:
            parts["correction"] = self._correction.state_dict()
        return parts | {"weight": self._weight, "drift_loss": self._drift.latest}

    def load_state(self, shared: State, local: State) -> None:
        if "theta" not in shared or self._schedule is None:
            return
        self.replica.overwrite(local["local"])
        self._restart(set(shared["names"]))
        self._weights.theta.whole().copy_(shared["theta"])
        self._weight = local["weight"]
        self._apart = True
        if "schedule" not in local:
            migration.load_first_rule(self._weights, local)
            return
        if self._weights.boost is not None and shared["boost"]:
            self._weights.boost.load_state_dict(shared["boost"])
        self._weights.load_state_dict(local["weights"])
        self._schedule.load_state_dict(local["schedule"])
        self._drift.latest.copy_(local["drift_loss"])
        if self._correction is not None and "correction" in local:
            self._correction.load_state_dict(local["correction"])

    @property
    def _running(self) -> Schedule:
        assert self._schedule is not None
        return self._schedule

    @property
    def _schedules(self) -> list[Schedule]:
        inside = None if self._mixing is None else self._mixing.schedule
        return [schedule for schedule in (self._schedule, inside) if schedule is not None]

    @property
    def _follows_sites(self) -> bool:
        return self.every is None and type(self.route.given) is routes.Native

    @property
    def _has_other_sites(self) -> bool:
        """Whether the group knows of sites that the routes were not made for, or no longer of theirs."""
        links = self.replica.group.links
        found = links if self._follows_sites and links is not None and links.are_unequal else None
        return found != self._tiers.links

    @property
    def _mean(self) -> Mean:
        # Two sites that swap their sums round once, where other sums round twice.
        rare = _RARE_STEPS if self._tiers.share_in_swap(self.replica.group) is None else _RARE_STEPS / 2
        bits = self.plan.bits if self.plan.every > rare else max(self.plan.bits, USUAL_BITS)
        # Training waits for a mean, while exchanges may take 8 bits only because the link is idle.
        bits = bits if self.bits else min(bits, USUAL_BITS)
        return Mean(self.replica, self._weights, self._tiers.among_all, self._weight, bits)

    def _look_for_sites(self) -> None:
        if self._follows_sites and self.link is not None:
            values = sum(map(Tensor.numel, self.replica.parameters().values()))
            probe.learn_sites(self.replica.group, self.link, values)

    def _new_schedule(self) -> Schedule:
        group = self.replica.group
        if self._has_other_sites or self._tiers.links is None:
            self._tiers = Tiers.connect(group, self.route, group.links if self._follows_sites else None)
        budget = self._tiers.budget(group, self.link or (1.0, 0.0))
        budget.room = ROOM if self.accelerate else LEAN_ROOM
        return Schedule(self._tiers.among_all, group, budget, self.every, self.bits)

    def _stop_mixing(self) -> None:
        if self._mixing is not None:
            self._mixing.close()
            self._mixing = None

    def _restart_mixing(self) -> None:
        self._stop_mixing()
        group = self.replica.group
        tiers = self._tiers
        if tiers.links is not None and tiers.inside is not None:
            site = tiers.links.site_of(group.job_rank)
            if site.inside is not None:
                self._mixing = Mixing(tiers.inside, group, site, self._weights, self._stopwatches_paused)

    def _begin(self, names: set[str]) -> None:
        group = self.replica.group
        self._schedule = self._new_schedule()
        self._storage = Storage(group.device, offload=self.offload, queues=True)
        self._weight = 1 / group.copies
        self._has_updated = False
        self._allow_single_samples(True)
        self._restart(names)

    @torch.no_grad()
    def _restart(self, names: set[str]) -> None:
        """Begin with these parameters, while the replicas agree."""
        shared = self.replica.tensors()
        named = {name: each for name, each in self.replica.named_parameters().items() if name in shared}
        covered = [name for name in named if name in names]
        self._frozen = [parameter for name, parameter in named.items() if name not in names]
        earlier: Weights | None = vars(self).pop("_weights", None)
        shadows = Shadows([named[name] for name in covered])
        if earlier is not None:
            shadows.load_state_dict(earlier.shadows.state_dict())
            earlier.theta.close()
        del earlier
        self._stop_mixing()
        self._weights = Weights(self.replica, covered, shadows, self._storage, accelerate=self.accelerate)
        self._drift = DriftLoss(self._weights.blocks)
        self._correction = correction_for(self.replica, self._weights)
        self._running.restart(self._weights.blocks)
        self._restart_mixing()

    @contextmanager
    def _stopwatches_paused(self) -> Iterator[None]:
        """Waiting for a link says nothing of this device's speed, nor of what another link could carry."""
        with ExitStack() as stack:
            for stopwatch in (self.replica.shares.stopwatch, *(each.stopwatch for each in self._schedules)):
                stack.enter_context(stopwatch.paused())
            yield

    def _receive_all(self) -> None:
        self._receive(math.inf)
        if self._mixing is not None:
            self._mixing.receive(math.inf)

    def _receive(self, step: float, *, early: bool = False) -> None:
        with self._stopwatches_paused():
            for exchange in self._running.arrivals(step, early=early):
                self._drift.note_arrival(exchange)
                if self._correction is not None:
                    self._correction.note_arrival(exchange)
                self._weights.take_up(exchange)

    def _send(self, schedule: Schedule) -> None:
        weights = self._weights
        fragment = schedule.depart()
        if fragment is not None:
            self._receive(schedule.last_in_the_way(fragment) + schedule.is_patient * SLACK)
        self._correct(schedule)
        if fragment is not None:
            report = Report(
                self._drift.latest, self.replica.edits.has_jumped, weights.shadows.are_overwritten
            )
            if self._tiers.links is not None:
                schedule.drift_left = share_of_drift_left(self._tiers.links, self.plan.age)
                schedule.share_in_swap = self._tiers.share_in_swap(self.replica.group)
            schedule.send(fragment, weights, self._weight, report)
            if self.every is None and isinstance(self.replica.shares, BatchBalance):
                messages = self._tiers.gather_messages(self.replica.group)
                self.replica.shares.least_report_period = self.budget.steps_between_gathers(
                    self.plan, messages
                )

    def _correct(self, schedule: Schedule) -> None:
        if self._weights.waiting:
            with self.replica.edits.own_changes(), schedule.coding.running():
                self._weights.correct()

    @torch.no_grad()
    def _agree(self, *, keep_own: bool, restart: bool = True) -> dict[str, Tensor]:
        """Without ``keep_own``, and where the optimiser keeps weights of its own, the mean is for good.

        θ is then stale. Only a caller that closes, or restarts by itself, may do without the ``restart``.
        """
        if self._schedule is None or not self._apart:
            return {}
        group = self.replica.group
        edits = self.replica.edits
        # A schedule-free optimiser's eval() puts other weights into the model than those that it trains.
        with in_modes([(optimizer, True) for optimizer, _ in modes_of(self.replica.optimizers)]):
            findings = group.gather((edits.edited() | edits.pending(), bool(self._weights.shadows)))
            edited = set().union(*(names for names, _ in findings))
            has_shadows = any(found for _, found in findings)
            differing = group.differing(self.replica.tensors())
            # Only now, so that the gathers have travelled beside the last exchanges.
            self.settle()
            if self.every is None:
                # Ranks take up an exchange in different steps, and a mean needs the same θ on all.
                self._receive_all()
                self._weights.theta.work_ahead()
            if keep_own and not has_shadows:
                return self._mean.put_in_model(differing, edited, keep_own=True)
            self._mean.put_in_model(differing, edited, keep_own=False)
            if has_shadows:
                self._mean.put_in_shadows()
            if restart:
                self._restart(set(self._weights.names))
        self._apart = False
        return {}

    def _allow_single_samples(self, allowed: bool) -> None:
        if isinstance(self.replica.shares, BatchBalance):
            self.replica.shares.allow_single_samples(allowed)


def _refuse(reason: str) -> None:
    raise ValueError(f"{reason} Use Auto(lossy=True), or GradientSync with a codec.")
