"""Asynchronous sampling and mean fusion."""

import random
from typing import Any, Literal

import torch
from torch import Tensor

from synclab._checks import is_a, is_count, is_number, require, require_outer_step, unknown
from synclab.balance.feeds import Turn, Turns
from synclab.codecs import Codec
from synclab.server.claims import NONE_LEFT, Claims
from synclab.server.fusion import DelayedMomentum, Fusion, LatestMean, Rule
from synclab.server.node import InteractionNode
from synclab.server.wire import Kind, Message
from synclab.strategies.common.replicas import shared_tensors
from synclab.strategies.served.engine import Served
from synclab.strategies.served.neuron_node import NeuronNode

_MOST_CLAIMS_AHEAD = 8


class MeanFusion(Served):
    """Trains with no barrier: sampled workers exchange their models with an interaction node.

    Workers claim batches from one counter, so fast ones take more. Validation, checkpoints and the end of
    ``fit`` see one fused model. If a worker dies or freezes, the others go on. If rank 0 does, all stop.

    Args:
        sample_rate: The probability that a worker starts an exchange after a step.
        fusion: ``"mean"`` answers with the mean of everyone's latest model, as the paper does. ``"delta"``
            applies each worker's progress to one model, with delayed momentum.
        max_staleness: The most steps of the cluster by which the fused model that a worker trains from may
            be out of date. At the bound, the worker waits for a newer one.
        outer_lr: For ``"delta"``, the rate at which deltas are applied.
        outer_momentum: For ``"delta"``, the delayed Nesterov momentum.
        codec: What is sent: ``None`` for exact values, a name, or an object from ``synclab.codecs``.
        patience: Seconds of silence after which a worker, or the interaction node, counts as frozen.
        dedicated_node: Rank 0 only serves, so that the interaction node has that rank's link to itself.
        **ddp_arguments: Passed on to ``DDPStrategy``. Those that tune DDP's buckets have no effect.
    """

    _engine_name = "fusion"
    _optimizers_differ = True

    def __init__(
        self,
        *,
        sample_rate: float = 0.25,
        fusion: Literal["mean", "delta"] = "mean",
        max_staleness: int | None = None,
        outer_lr: float = 0.8,
        outer_momentum: float = 0.2,
        codec: str | Codec | None = None,
        patience: float = 20.0,
        dedicated_node: bool = False,
        **ddp_arguments: Any,
    ) -> None:
        require(
            is_number(sample_rate) and 0 < sample_rate <= 1,
            "sample_rate",
            sample_rate,
            "above 0 and at most 1",
        )
        if fusion not in ("mean", "delta"):
            raise ValueError(unknown("fusion", fusion, ["mean", "delta"]))
        bounded = max_staleness in (None, 0) or is_count(max_staleness)
        require(bounded, "max_staleness", max_staleness, "a whole number of 0 or more, or None")
        require_outer_step(outer_lr, outer_momentum)
        super().__init__(patience=patience, dedicated_node=dedicated_node, codec=codec, **ddp_arguments)
        self._sample_rate, self._fusion_name, self._max_staleness = sample_rate, fusion, max_staleness
        self._outer_lr, self._outer_momentum = outer_lr, outer_momentum
        self._neuron: NeuronNode | None = None
        self._rule: Rule | None = None
        self._fusion: Fusion | None = None
        self._resumed_momenta: dict[str, Tensor] = {}
        self._claims_ahead = 1
        self._staleness = (0, 0, 0)

    def on_train_start(self) -> None:
        trainer: Any = self._module.trainer
        averages = (is_a(each, "WeightAveraging", "StochasticWeightAveraging") for each in trainer.callbacks)
        if self._dedicated and any(averages):
            raise ValueError(
                "A weight-averaging callback would be saved from rank 0, which does not train with "
                "dedicated_node=True. Remove one of the two."
            )
        if self._neuron is not None:
            self._neuron.close()
        self._neuron = NeuronNode(self._trained(), self._codec)
        self._dice = random.Random(f"{torch.initial_seed()} {self.global_rank} {self._module.global_step}")
        self._sampled = False
        self._view_step = self._asked_step = self._module.global_step
        super().on_train_start()

    def teardown(self) -> None:
        super().teardown()
        if self._neuron is not None:
            self._neuron.close()
        self._resumed_momenta = {}
        self._neuron = self._rule = self._fusion = None

    def _trained(self) -> dict[str, Tensor]:
        shared = shared_tensors(self._module)
        return {name: p for name, p in self._module.named_parameters() if p.requires_grad and name in shared}

    def _offer_services(self, node: InteractionNode) -> None:
        claims = Claims(node.members)
        node.services |= {Kind.CLAIM: claims.claim, Kind.FOLLOW: claims.follow}
        self._offer_fusion(node)

    def _offer_fusion(self, node: InteractionNode) -> None:
        assert self._neuron is not None
        theta, layout = self._neuron.view.clone(), self._neuron.layout
        if self._fusion_name == "mean":
            self._rule = LatestMean(theta, node.members.training)
        else:
            self._rule = DelayedMomentum(theta, self._outer_lr, self._outer_momentum)
            for name, momentum in layout.views(self._rule.momentum).items():
                momentum.copy_(self._resumed_momenta.get(name, momentum))
        self._fusion = Fusion(node.members, self._rule, layout, self._codec)
        node.services[Kind.FUSE] = self._fusion

    def _begin_epoch(self, first_index: int) -> None:
        assert self._neuron is not None
        if self._trained().keys() != self._neuron.parameters.keys():
            self._agree_if_apart()
            self._resumed_momenta = self._momenta()
            self._neuron.close()
            self._neuron = NeuronNode(self._trained(), self._codec)
            if self._node is not None:
                self._offer_fusion(self._node)
            self.barrier()
        super()._begin_epoch(first_index)

    def _takes_pooled_batches(self) -> bool:
        return not self._only_serves

    def _deal(self, steps: range, loader_lookahead: int) -> Turns:
        assert self._link is not None
        # Claims that were still ahead when the last epoch was cut.
        self._link.control.skip_answers()
        return self._follow(steps) if self._only_serves else self._claim(steps, loader_lookahead)

    def _request(self, kind: Kind, open_step: int) -> Message:
        return Message(kind, (self._epochs_begun, open_step, self._last_step, self._wants_cut))

    def _claim(self, steps: range, lookahead: int) -> Turns:
        assert self._link is not None
        control, step, slot = self._link.control, steps.start, 0
        # Every rank trains in every epoch, so that all have metrics to reduce at its end.
        yield self.global_rank
        orphaned = self._lost | ({0} if self._dedicated else set())
        if self.global_rank == min(set(range(self.world_size)) - orphaned):
            yield from sorted(orphaned)
        while slot != NONE_LEFT:
            # Claims queue behind models on a busy link. A loader's first ones come all at once.
            if step > steps.start + lookahead and control.answer_is_late:
                self._claims_ahead = min(self._claims_ahead + 1, _MOST_CLAIMS_AHEAD)
            while control.unanswered <= self._claims_ahead:
                control.send(self._request(Kind.CLAIM, steps.start + 1))
            slot, last_step, *_ = control.receive().numbers
            self._last_step = min(self._last_step, last_step)
            while step < (steps.stop if slot == NONE_LEFT else slot // self.world_size):
                yield None
                step += 1
            if slot != NONE_LEFT:
                yield slot % self.world_size

    def _follow(self, steps: range) -> Turns:
        assert self._link is not None
        yield from (0, None)
        for step in steps[1:]:
            self._last_step = self._link.control.ask(self._request(Kind.FOLLOW, step)).numbers[1]
            yield None

    def _take_turn(self, turn: Turn, span: range) -> None:
        assert self._neuron is not None and self._link is not None
        if self._only_serves:
            super()._take_turn(turn, span)
            return
        step = self._module.global_step
        self._finish_exchange(wait=False)
        while self._max_staleness is not None and step - self._view_step > self._max_staleness:
            self._start_exchange()
            with self._link.waiting():
                self._finish_exchange(wait=True)
        turns, total, worst = self._staleness
        self._staleness = turns + 1, total + step - self._view_step, max(worst, step - self._view_step)
        super()._take_turn(turn, span)
        self._finish_exchange(wait=False)
        self._sampled |= self._dice.random() < self._sample_rate
        if self._sampled:
            self._start_exchange()

    def _start_exchange(self) -> None:
        assert self._neuron is not None and self._link is not None
        if not self._neuron.is_exchanging:
            self._neuron.start_exchange(self._link.data)
            self._sampled, self._asked_step = False, self._module.global_step

    def _finish_exchange(self, *, wait: bool) -> None:
        assert self._neuron is not None
        if self._neuron.finish_exchange(wait=wait):
            self._view_step = self._asked_step

    def _after_epoch(self) -> None:
        super()._after_epoch()
        tallies = self._from_all_ranks(self._staleness)
        self._staleness = (0, 0, 0)
        metrics: dict[str, float] = {}
        for rank, tally in enumerate(tallies):
            if tally is not None and tally[0]:
                figures = {"steps": tally[0], "staleness": tally[1] / tally[0], "max_staleness": tally[2]}
                metrics |= {f"fusion/{name}/rank{rank}": value for name, value in figures.items()}
        self._log(metrics)

    def _agree(self) -> None:
        assert self._neuron is not None and self._link is not None
        if not self._only_serves:
            self._neuron.send_all_progress(self._link.data)
        fused = self._neuron.parameters
        self._average_where_different(
            {k: v for k, v in shared_tensors(self._module).items() if k not in fused}
        )
        self._neuron.adopt(self.broadcast(self._fusion.settle() if self._node and self._fusion else None))
        self._view_step = self._module.global_step

    def _agreed_values(self) -> dict[Tensor, Tensor]:
        if self._node is None or self._fusion is None or self._neuron is None or not self._apart:
            return {}
        values = self._neuron.layout.views(self._fusion.current())
        return {
            p: torch.view_as_complex(values[name]) if p.is_complex() else values[name]
            for name, p in self._module.named_parameters()
            if name in values
        }

    def _momenta(self) -> dict[str, Tensor]:
        if self._neuron is None or not isinstance(self._rule, DelayedMomentum):
            return {}
        return self._neuron.layout.views(self._rule.momentum)

    def _shared_state(self) -> dict[str, Any]:
        return {"momenta": self._momenta()}

    def _load_state(self, shared: dict[str, Any], own: dict[str, Any]) -> None:
        super()._load_state(shared, own)
        self._resumed_momenta = shared["momenta"]
