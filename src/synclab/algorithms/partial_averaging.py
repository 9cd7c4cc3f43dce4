"""Partial averaging: at every step, replicas average as much of the model as the link carries meanwhile.

This file states the rule, takes the arguments and probes the link. ``synclab.core.partial`` carries the rule
out, and its docstring says which file has which part.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal

from torch import Tensor
from torch.optim import Optimizer

from synclab import routes
from synclab._checks import is_number, require, require_largest_batch, require_switch
from synclab.core.algorithm import Algorithm, Handover, Replica, State
from synclab.core.batch_balance import BatchBalance, needs_balance
from synclab.core.own_data.balance import balance_type
from synclab.core.partial.averager import Averager, Options
from synclab.core.partial.budget import Budget, Plan
from synclab.core.partial.observations import Observations
from synclab.core.partial.quantiser import DISTORTION
from synclab.core.partial.schedule import USUAL_BITS
from synclab.core.partial.tiers import Topology
from synclab.core.spec import Spec, Stats
from synclab.groups.base import ViewChange
from synclab.planner import probe
from synclab.routes import Route


class PartialAveraging(Algorithm):
    """Averages a fragment of the model at every step, in a few bits, while the next steps run.

    Each replica has its own weights x, and the share w of the samples. All know θ, which starts as their
    common weights. The optimiser is a black box: all that the rule knows of it is the step u that it took.
    Sums are over the replicas. The rule has three parts.

    **Lead**, at every step. Let c be the cosine between successive steps, which estimates the optimiser's
    momentum, and a the number of steps that a replica's progress needs to reach the others. Momentum is
    going to carry x further by

        r = u · c (1 − cᵃ) / (1 − c),    and the next gradient is taken at x + 0.7 r.

    **Average**, for the fragment of the model whose turn it is. What the quantiser Q loses stays in x, and is
    sent at the fragment's next turn:

        q = Q(x + r − θ),    d = Σ w q,    and on arrival    θ ← θ + d,    x ← x + d − q.

    **Boost**, for each matrix, when its d have added up to D over n ≥ 3.5 steps. With μ = 0.89ⁿ,

        B ← F(μ B + D),    and both θ and x move by    9 (1 − μ) · (k − 1/k) · t · p · B.

    - F divides each singular value s by 1 + s² / (0.37 · mean s²). That keeps the directions in which the
      matrix has moved least, so that those in which the loss is steep get no boost.
    - k is the factor by which averaging shortens a move: k² = Σ w |q|² / |d|².
    - t, the trust, is between 0 and 1, and falls while the next d opposes B.
    - p falls from 1 to 0 as the spectrum's flatness, (mean s²)² / mean s⁴, rises from 0.6 to 1.1 times that
      of white noise.

    ``synclab.core.partial.naive`` is this rule in plain form. Two things are added to it. Replicas that drift
    further apart than a fifth of the weights' norm take a smaller share of u, the *pace*. And with
    ``every=None`` on the native route, it looks for *sites*: nodes whose links to each other are far faster
    than those to the rest. Each site's sum then crosses the slow links once, and its replicas are averaged
    and boosted among themselves in between.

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
        """The link's bytes a second and seconds a hop, to start from. If None, ``start`` measures them."""
        self.on_unsafe: Callable[[str], None] = _refuse
        """Called on all ranks after the same step, with the reason, if replicas cannot train on their own."""
        self._averager: Averager | None = None
        """None before ``start``, after ``close``, and while there is only one replica."""

    @property
    def budget(self) -> Budget:
        """The running estimate of the link."""
        return self._running.schedule.budget

    @property
    def plan(self) -> Plan:
        """The size and timing of the latest exchange."""
        return self._running.schedule.plan

    @property
    def observed(self) -> Observations:
        """The running statistics of the replicas' drift."""
        return self._running.schedule.observed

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
        if self._averager is None or not self._averager.replicas_differ:
            return Stats()
        metrics = {f"partial/{name}": value for name, value in self._averager.metrics().items()}
        bound = self.observed.loss_bound if math.isfinite(self.observed.loss_bound) else None
        return Stats(agreed=False, metrics=metrics, loss_bound=bound, link=self.link)

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        follows_sites = self.every is None and type(self.route.given) is routes.Native
        # If there turn out to be sites, the native route is not used, and connecting it would take long.
        self.route = self.route.given if follows_sites else replica.group.connect(self.route)
        self._topology = Topology(self.route, follows_sites=follows_sites)
        if (
            self.balance
            and needs_balance(replica.group, self.max_batch_size)
            and not isinstance(replica.shares, BatchBalance)
        ):
            replica.shares = balance_type(self.own_data)(replica.group, replica.module, self.max_batch_size)

    def start(self) -> None:
        self.close()
        group = self.replica.group
        if group.copies == 1:
            return
        if self.link is None and self.every is None:
            self.link = probe.connect_and_measure(group, self.route, self._model_values())
        self._look_for_sites()
        self._averager = self._new_averager(set(self.replica.parameters()))

    def after_backward(self) -> None:
        if self._averager is not None:
            self._averager.after_backward()

    def before_update(self, optimizer: Optimizer) -> None:
        if self._averager is not None:
            self._averager.before_update(optimizer)

    def after_update(self, optimizer: Optimizer) -> None:
        if self._averager is not None:
            self._averager.after_update(optimizer)

    def after_step(self) -> None:
        if self._averager is not None:
            self._averager.after_step(self.on_unsafe)

    def on_load(self) -> None:
        if self._averager is not None:
            self._averager.restart_from_loaded_weights()

    def waiting(self) -> AbstractContextManager[None]:
        return nullcontext() if self._averager is None else self._averager.loop_collective()

    def settle(self) -> None:
        if self._averager is not None:
            self._averager.settle()

    def hand_over(self) -> Handover:
        if self._averager is None:
            return Handover(self.replica.tensors(), {"link": self.link})
        weights, shared = self._averager.hand_over()
        return Handover(weights, {"link": self.link} | shared)

    def join(self, shared: State) -> None:
        self.close()
        self.link = shared["link"]
        if "schedule" in shared:
            self._averager = self._new_averager(set(shared["names"]))
            self._averager.join(shared)

    def on_view(self, change: ViewChange) -> None:
        if self._averager is None:
            self.start()
            return
        self._averager.reset_shares()
        self._look_for_sites()
        self._averager.follow_view()

    def follow_sites(self) -> None:
        """Change the routes if the group has found other sites, and keep θ. All ranks call this."""
        if self._averager is not None:
            self._averager.follow_sites()

    def agree(self) -> dict[str, Tensor]:
        """Put the replicas' weighted mean in the model."""
        return {} if self._averager is None else self._averager.agree(keep_own=self.accelerate)

    def estimate_agreed(self) -> dict[str, Tensor]:
        return {} if self._averager is None else self._averager.estimate_agreed()

    def finish(self) -> None:
        if self._averager is not None:
            self._averager.agree(keep_own=False, restart=False)
        self.close()

    def close(self) -> None:
        if self._averager is not None:
            self._averager.close()
        self._averager = None

    def shared_state(self) -> State:
        return {} if self._averager is None else self._averager.shared_state()

    def local_state(self) -> State:
        return {} if self._averager is None else self._averager.local_state()

    def load_state(self, shared: State, local: State) -> None:
        if self._averager is not None and "theta" in shared:
            self._averager.load_state(shared, local)

    @property
    def _running(self) -> Averager:
        assert self._averager is not None
        return self._averager

    def _model_values(self) -> int:
        return sum(map(Tensor.numel, self.replica.parameters().values()))

    def _look_for_sites(self) -> None:
        if self._topology.follows_sites and self.link is not None:
            probe.learn_sites(self.replica.group, self.link, self._model_values())

    def _new_averager(self, names: set[str]) -> Averager:
        options = Options(self.every, self.bits, self.accelerate, self.offload, self.link)
        return Averager(self.replica, self._topology, options, names)


def _refuse(reason: str) -> None:
    raise ValueError(f"{reason} Use Auto(lossy=True), or GradientSync with a codec.")
