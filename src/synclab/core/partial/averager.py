"""One rank's side of partial averaging: the order in which the parts of the rule run.

A training step goes through it like this:

1. ``before_update`` takes the lead back, so that the optimiser steps from the replica's own weights x.
2. ``after_update`` applies the new lead, and adds the results of the exchanges that have arrived.
3. ``after_step`` reads the ranks' reports, and starts the all-reduce of the next fragment in the background.

``agree`` interrupts that for a validation, a checkpoint or the end of training.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim import Optimizer

from synclab.core.algorithm import Handover, Replica, State
from synclab.core.batch_balance import BatchBalance
from synclab.core.optimizer_modes import in_modes, modes_of
from synclab.core.own_data.correction import correction_for
from synclab.core.partial import migration
from synclab.core.partial.budget import LEAN_ROOM, ROOM, Budget
from synclab.core.partial.drift import DriftLoss
from synclab.core.partial.mean import Mean
from synclab.core.partial.mixing import Mixing, share_of_drift_left, site_boosts
from synclab.core.partial.observations import Observations
from synclab.core.partial.report import Report
from synclab.core.partial.schedule import USUAL_BITS, Schedule
from synclab.core.partial.shadows import Shadows
from synclab.core.partial.tiers import Topology
from synclab.core.partial.weights import Weights
from synclab.core.storage import Storage

# The decay, for each step, of the moving average of this replica's share w of the samples.
_SHARE_DECAY = 0.7
# The steps that are timed before the first exchange is planned, unless the caller has told a step's time.
_TIMED_STEPS = 3
# Where a weight is averaged more rarely than once in this many steps, the link is so slow that a validation's
# mean takes no more bits than the exchanges do.
_RARE_STEPS = 12
# The bytes a second and seconds a hop given to a budget whose plans are never used, since ``every`` is fixed.
_UNMEASURED_LINK = (1.0, 0.0)
_OVERWRITES = "The optimiser computes the weights from a state of its own, and so would undo every average."


@dataclass(frozen=True)
class Options:
    """The arguments of ``PartialAveraging`` that the rule depends on, and the link that it has measured."""

    every: float | None
    bits: int | None
    accelerate: bool
    offload: bool
    link: tuple[float, float] | None


class Averager:
    """Runs partial averaging on one replica. All ranks build one together, while their weights are equal.

    ``names`` are the parameters that it covers. Another one is added once it is unfrozen.
    """

    _weights: Weights

    def __init__(self, replica: Replica, topology: Topology, options: Options, names: set[str]) -> None:
        self._replica = replica
        self._topology = topology
        self._options = options
        self.schedule = self._new_schedule()
        """The exchanges among all replicas, which move θ."""
        self._mixing: Mixing | None = None
        """The exchanges inside this rank's site, if it is in one with other nodes."""
        self._storage = Storage(replica.group.device, offload=options.offload, queues=True)
        self._share = 1 / replica.group.copies
        """The rule's w: this replica's share of the samples in recent steps."""
        self.replicas_differ = False
        """Whether the replicas have trained since they last held the same weights."""
        self._has_updated = False
        """Whether an optimiser has stepped in the training step that is under way."""
        self._allow_single_samples(True)
        self._build_state(names, shadows_state=None)
        self._restart_mixing()

    def after_backward(self) -> None:
        self._drift.note_gradient(self.schedule.next_to_arrive(), self._weights, self._replica.scaler)

    def before_update(self, optimizer: Optimizer) -> None:
        indices = self._weights.stepped_by(optimizer)
        if not indices:
            return
        self._weights.before_update(optimizer, indices)
        if self._own_data_correction is not None:
            self._own_data_correction.before_update(indices)

    @torch.no_grad()
    def after_update(self, optimizer: Optimizer) -> None:
        indices = self._weights.stepped_by(optimizer)
        if not indices:
            return
        schedule = self.schedule
        self.replicas_differ = True
        self._weights.after_update(optimizer, indices, schedule.plan.age, schedule.observed.pace)
        # Of several optimisers, the first receives the exchanges, and each corrects its own tensors.
        if not self._has_updated:
            # The replicas of a site need the same θ in each step, so none of them may receive early.
            early = schedule.may_overrun and self._mixing is None
            self._receive(schedule.steps + 1, early=early)
            if self._mixing is not None:
                self._mixing.receive_in_update()
        self._has_updated = True
        with schedule.coding.running():
            self._weights.correct(indices)

    @torch.no_grad()
    def after_step(self, on_unsafe: Callable[[str], None]) -> None:
        """Receive what is due, and send the next fragment unless the ranks' reports call for a restart."""
        schedule = self.schedule
        group = self._replica.group
        self.replicas_differ = True
        self._has_updated = False
        share = self._replica.shares.fraction() * group.size / group.copies
        self._share += (1 - _SHARE_DECAY) * (share - self._share)
        if self._own_data_correction is not None:
            self._own_data_correction.after_step(self._share)

        schedule.end_step()
        if schedule.needs_step_time and schedule.steps >= _TIMED_STEPS:
            schedule.budget.note_step(max(group.gather(schedule.step_seconds)))
        self._receive(schedule.steps)
        if self._mixing is not None:
            self._mixing.end_step(schedule)

        # All ranks read the same summaries in the same step, and so take the same branch.
        summaries = schedule.summaries(may_slow=self._options.accelerate and not self._weights.shadows)
        if any(summary.overwrites for summary in summaries):
            on_unsafe(_OVERWRITES)
        elif any(summary.jumps for summary in summaries):
            self.restart_from_loaded_weights()
        elif any(parameter.requires_grad for parameter in self._frozen):
            self.agree(keep_own=False, restart=False)
            self._restart({*self._weights.names, *self._replica.parameters()})
        elif schedule.budget.blocks:
            self._send()
            self._send_inside_site()

    @torch.no_grad()
    def restart_from_loaded_weights(self) -> None:
        """After the loop has replaced the weights on some rank: average them exactly, and make that θ."""
        self.settle()
        tensors = self._replica.tensors()
        self._mean().put_exactly({name: tensors[name] for name in self._weights.names})
        self._replica.group.average_where_different(tensors)
        # The statistics may be those of a divergence, which the load has undone.
        self.schedule.observed = Observations()
        self._restart({*self._weights.names, *self._replica.parameters()})

    @contextmanager
    def loop_collective(self) -> Iterator[None]:
        """Wrap a collective of the training loop's own, so that exchanges are planned around it."""
        with ExitStack() as stack:
            for schedule in self._schedules():
                stack.enter_context(schedule.loop_collective())
            yield

    def settle(self) -> None:
        """Wait until no exchange is using a route. Their results are applied when they are due."""
        with self._stopwatches_paused():
            for schedule in self._schedules():
                schedule.settle()
            if self._own_data_correction is not None:
                self._own_data_correction.settle()

    @torch.no_grad()
    def agree(self, *, keep_own: bool, restart: bool = True) -> dict[str, Tensor]:
        """Put the replicas' weighted mean in the model. All ranks call this.

        Args:
            keep_own: Return this replica's own values, for training to go on from. Otherwise, and always if
                the optimiser keeps weights of its own, it goes on from the mean and nothing is returned.
            restart: If training goes on from the mean, make that θ. Only a caller that closes or restarts
                afterwards may turn this off.
        """
        if not self.replicas_differ:
            return {}
        group = self._replica.group
        edits = self._replica.edits
        # A schedule-free optimiser's eval() puts other weights into the model than those that it trains.
        training_modes = [(optimizer, True) for optimizer, _ in modes_of(self._replica.optimizers)]
        with in_modes(training_modes):
            findings = group.gather((edits.edited() | edits.pending(), bool(self._weights.shadows)))
            edited = set().union(*(names for names, _ in findings))
            has_shadows = any(found for _, found in findings)
            differing = group.differing(self._replica.tensors())
            # Waiting only now lets the gathers above travel beside the last exchanges.
            self.settle()
            if self._options.every is None:
                # Ranks may apply an exchange in different steps, and the mean needs the same θ on all.
                self._receive_all()
                self._weights.theta.work_ahead()
            if keep_own and not has_shadows:
                return self._mean().put_in_model(differing, edited, keep_own=True)
            self._mean().put_in_model(differing, edited, keep_own=False)
            if has_shadows:
                self._mean().put_in_shadows()
            if restart:
                self._restart(set(self._weights.names))
        self.replicas_differ = False
        return {}

    def estimate_agreed(self) -> dict[str, Tensor]:
        """Put θ + (x − θ) / k² in the model, a local guess of the mean. Returns the values it replaces.

        1 / k² is the share of a replica's move that all replicas have had in common.
        """
        if not self.replicas_differ or self._weights.shadows:
            return {}
        edits = self._replica.edits
        common = 1 / self.schedule.observed.shortening**2
        return self._mean().put_estimate(edits.edited() | edits.pending(), common)

    def metrics(self) -> dict[str, float]:
        """The figures for the user's loggers."""
        plan = self.schedule.plan
        observed = self.schedule.observed
        metrics = {
            "every": plan.every,
            "bits": plan.bits,
            "drift_loss": observed.drift_loss,
            "spread": observed.spread,
            "pace": observed.pace,
        }
        if self._mixing is not None and self._mixing.schedule.plan.blocks:
            metrics["every_in_site"] = self._mixing.schedule.plan.every
        return metrics

    def close(self) -> None:
        """Stop the threads. The averager cannot be used afterwards."""
        self.schedule.close()
        if self._mixing is not None:
            self._mixing.close()
        self._replica.edits.watch({})
        self._allow_single_samples(False)
        self._weights.theta.close()
        # Mixing refers back to this object. That cycle would keep the copies of the model in memory.
        self._mixing = None

    # Nodes that come and go

    def hand_over(self) -> Handover:
        """The state for a node that joins.

        θ travels in 8 bits, so all ranks first round theirs alike. What that loses is part of each replica's
        distance from θ, and is sent at the next turn.
        """
        weights = self._weights
        self._receive_all()
        with self._replica.edits.own_changes():
            weights.correct()
        self.schedule.restart(weights.blocks)
        self.replicas_differ = True
        shared = {"schedule": self.schedule.state_dict(), "names": weights.names}
        tensors = self._replica.tensors()
        uncovered = {name: tensor for name, tensor in tensors.items() if name not in weights.names}
        return Handover(uncovered, shared | weights.hand_over())

    def join(self, shared: State) -> None:
        """On a node that joins, take over the state from ``hand_over``."""
        self._weights.join(shared)
        self.schedule.budget = Budget(**shared["schedule"]["budget"])
        self.schedule.load_state_dict(shared["schedule"])
        self.replicas_differ = True

    def reset_shares(self) -> None:
        """Weight all replicas of a new view equally, until their batches show otherwise."""
        self._share = 1 / self._replica.group.copies
        self._own_data_correction = correction_for(self._replica, self._weights)

    def follow_view(self) -> None:
        """Fit the routes and the budget to a new view, once the group knows that view's sites."""
        self.follow_sites()
        tiers = self._topology.tiers
        self.schedule.budget.change_nodes(tiers.among_all, tiers.senders(self._replica.group))
        if self._mixing is not None:
            self._mixing.receive(math.inf)
        self._restart_mixing()

    def follow_sites(self) -> None:
        """Change the routes if the group has found other sites. θ and the statistics stay."""
        if not self._topology.is_outdated(self._replica.group):
            return
        previous = self.schedule
        self._receive_all()
        previous.close()
        self.schedule = self._new_schedule()
        self.schedule.budget.step_seconds = previous.budget.step_seconds
        self.schedule.observed = previous.observed
        self.schedule.restart(self._weights.blocks)
        self._restart_mixing()

    # Checkpoints

    def shared_state(self) -> State:
        # The exchanges in flight change the boost.
        self.settle()
        boost = self._weights.boost
        return {
            "names": self._weights.names,
            "theta": self._weights.theta.whole(),
            "boost": None if boost is None else boost.state_dict(),
        }

    def local_state(self) -> State:
        state: State = {"schedule": self.schedule.state_dict(), "weights": self._weights.state_dict()}
        if self._own_data_correction is not None:
            state["correction"] = self._own_data_correction.state_dict()
        return state | {"weight": self._share, "drift_loss": self._drift.latest}

    def load_state(self, shared: State, local: State) -> None:
        self._replica.overwrite(local["local"])
        self._restart(set(shared["names"]), theta=shared["theta"])
        self._share = local["weight"]
        self.replicas_differ = True
        if "schedule" not in local:
            migration.load_first_rule(self._weights, local)
            return
        if self._weights.boost is not None and shared["boost"]:
            self._weights.boost.load_state_dict(shared["boost"])
        self._weights.load_state_dict(local["weights"])
        self.schedule.load_state_dict(local["schedule"])
        self._drift.latest.copy_(local["drift_loss"])
        if self._own_data_correction is not None and "correction" in local:
            self._own_data_correction.load_state_dict(local["correction"])

    # Sending and receiving

    def _send(self) -> None:
        """Start the exchange of the next fragment among all replicas, if one leaves after this step."""
        schedule = self.schedule
        replica = self._replica
        tiers = self._topology.tiers
        fragment = schedule.depart()
        if fragment is not None:
            self._receive(schedule.step_that_frees(fragment))
        self._apply_pending(schedule)
        if fragment is None:
            return
        report = Report(self._drift.latest, replica.edits.has_jumped, self._weights.shadows.are_overwritten)
        if tiers.links is not None:
            schedule.drift_left = share_of_drift_left(tiers.links, schedule.plan.age)
            schedule.share_in_swap = tiers.share_in_swap(replica.group)
        schedule.send(fragment, self._weights, self._share, report, self._weights.theta, self._weights.boost)
        if self._options.every is None and isinstance(replica.shares, BatchBalance):
            # The ranks' reports of their speeds use the same link.
            messages = tiers.gather_messages(replica.group)
            replica.shares.least_report_period = schedule.budget.steps_between_gathers(
                schedule.plan, messages
            )

    def _send_inside_site(self) -> None:
        if self._mixing is None:
            return
        fragment = self._mixing.depart()
        if fragment is not None:
            self._apply_pending(self._mixing.schedule)
            self._mixing.send(fragment, self._share)

    def _receive(self, step: float, *, early: bool = False) -> None:
        """Wait for the exchanges that are due by ``step``, and queue their changes to θ and the weights."""
        with self._stopwatches_paused():
            for exchange in self.schedule.arrivals(step, early=early):
                self._drift.note_arrival(exchange)
                if self._own_data_correction is not None:
                    self._own_data_correction.note_arrival(exchange)
                self._weights.receive(exchange, self._weights.theta)
                if self._mixing is not None:
                    self._mixing.follow(exchange)

    def _receive_all(self) -> None:
        self._receive(math.inf)
        if self._mixing is not None:
            self._mixing.receive(math.inf)

    def _apply_pending(self, schedule: Schedule) -> None:
        """Add the queued corrections to the weights, and count the time as ``schedule``'s coding."""
        if self._weights.pending:
            with self._replica.edits.own_changes(), schedule.coding.running():
                self._weights.correct()

    def _mean(self) -> Mean:
        """A ``Mean`` in as many bits as the link can afford now."""
        plan = self.schedule.plan
        tiers = self._topology.tiers
        # Two sites that swap their sums round once, where other sums round twice. So fewer bits do sooner.
        is_swap = tiers.share_in_swap(self._replica.group) is not None
        rare_steps = _RARE_STEPS / 2 if is_swap else _RARE_STEPS
        bits = plan.bits if plan.every > rare_steps else max(plan.bits, USUAL_BITS)
        if not self._options.bits:
            # Training waits for a mean, while exchanges may take 8 bits only because the link is idle.
            bits = min(bits, USUAL_BITS)
        return Mean(self._replica, self._weights, tiers.among_all, self._share, bits)

    def _schedules(self) -> list[Schedule]:
        return [self.schedule] if self._mixing is None else [self.schedule, self._mixing.schedule]

    @contextmanager
    def _stopwatches_paused(self) -> Iterator[None]:
        """Wrap a wait for a link, which says nothing of this device's speed or of the other link's."""
        with ExitStack() as stack:
            stack.enter_context(self._replica.shares.stopwatch.paused())
            for schedule in self._schedules():
                stack.enter_context(schedule.stopwatch.paused())
            yield

    # Starting afresh

    def _new_schedule(self) -> Schedule:
        group = self._replica.group
        options = self._options
        tiers = self._topology.connect(group)
        budget = tiers.budget(group, options.link or _UNMEASURED_LINK)
        budget.room = ROOM if options.accelerate else LEAN_ROOM
        return Schedule(tiers.among_all, group, budget, options.every, options.bits)

    def _restart(self, names: set[str], theta: Tensor | None = None) -> None:
        """Cover the parameters ``names``, starting from ``theta``.

        Without it, the current weights become θ, and so must be equal on all replicas.
        """
        shadows_state = self._weights.shadows.state_dict()
        self._weights.theta.close()
        self._stop_mixing()
        # Free the old copies of the model before the new ones are allocated.
        del self._weights
        self._build_state(names, shadows_state)
        if theta is not None:
            self._weights.theta.whole().copy_(theta)
        self._restart_mixing()

    @torch.no_grad()
    def _build_state(self, names: set[str], shadows_state: State | None) -> None:
        replica = self._replica
        synchronised = replica.tensors()
        named = {name: tensor for name, tensor in replica.named_parameters().items() if name in synchronised}
        covered = [name for name in named if name in names]
        self._frozen = [parameter for name, parameter in named.items() if name not in names]
        shadows = Shadows([named[name] for name in covered])
        if shadows_state is not None:
            shadows.load_state_dict(shadows_state)
        self._weights = Weights(replica, covered, shadows, self._storage, accelerate=self._options.accelerate)
        self._drift = DriftLoss(self._weights.blocks)
        self._own_data_correction = correction_for(replica, self._weights)
        self.schedule.restart(self._weights.blocks)

    def _restart_mixing(self) -> None:
        self._stop_mixing()
        group = self._replica.group
        tiers = self._topology.tiers
        if tiers.links is not None and tiers.inside is not None:
            site = tiers.links.site_of(group.job_rank)
            if site.inside is not None:
                own_data = self._replica.shares.own_data
                boosts = site_boosts(accelerate=self._options.accelerate, own_data=own_data)
                self._mixing = Mixing(
                    tiers.inside, group, site, self._weights, self._stopwatches_paused, boosts=boosts
                )

    def _stop_mixing(self) -> None:
        if self._mixing is not None:
            self._mixing.schedule.settle()
            self._mixing.close()
            self._mixing = None

    def _allow_single_samples(self, allowed: bool) -> None:
        if isinstance(self._replica.shares, BatchBalance):
            self._replica.shares.allow_single_samples(allowed)
