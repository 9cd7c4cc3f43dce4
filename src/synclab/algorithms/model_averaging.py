"""Model averaging and its named variants: replicas train alone, and synchronise every H steps or once."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor

from synclab import codecs, routes
from synclab._checks import (
    is_count,
    require,
    require_largest_batch,
    require_outer_step,
    require_switch,
    unknown,
)
from synclab.algorithms.gradient_sync import GradientSync
from synclab.codecs import Codec
from synclab.codecs.fragments import fragment_count
from synclab.core.agreed_model import AgreedModel, check_agreement
from synclab.core.algorithm import Algorithm, Handover, Replica, State
from synclab.core.batch_balance import BatchBalance, needs_balance
from synclab.core.own_data.balance import balance_type
from synclab.core.shared_clock import StepBalance
from synclab.core.spec import Spec, Stats
from synclab.core.streamed_model import StreamedModel
from synclab.routes import Route


class ModelAveraging(Algorithm):
    """Lets each worker train alone, and averages the models in rounds.

    With θ the agreed model and Δ the mean of the workers' pseudo-gradients θ − θᵢ, a round ends with

        m ← βm + Δ,    θ ← θ − η(Δ + βm).

    Without overlap, nothing is sent between rounds. A validation in mid-round sees a temporary mean, which
    costs one round and does not alter training. Training ends with one model, and raises if the ranks do not
    agree on it.

    ``every="end"`` is the method of "Training deep neural network on multiple GPUs with a model averaging
    method", Peer-to-Peer Networking and Applications, 2018. Its one average travels in int8 if the codec,
    like top-k or PowerSGD, would leave out most of it.

    Args:
        every: The length of a round: a number of optimiser steps, ``"epoch"``, or ``"end"`` for one average
            after training.
        outer_lr: The outer optimiser's learning rate η. 1 without momentum gives the plain mean.
        outer_momentum: The outer optimiser's Nesterov momentum β. 0 turns it off.
        warmup_steps: The number of steps that synchronise gradients, through the same route and codec, before
            the first round (post-local SGD).
        overlap: Cut the model into up to 16 fragments that take turns, and travel while training goes on.
            Each is still averaged once in ``every`` steps, which must be a number.
        balance: For unequal devices. ``"batch"`` sizes batches by speed, and ``"steps"`` lets fast workers
            take more steps in a round. Either way, every sample counts alike. ``None`` gives all equal work.
        max_batch_size: With ``balance="batch"``, the most samples that fit a device at once: one number, or
            one for each rank. A larger share runs as micro-batches.
        offload: Keep the agreed model, the outer momentum and the codec's error in host memory.
        route: How the bytes travel: ``"native"``, ``"ring"``, ``"sharded_ps"``, ``"ps"``, or an object from
            ``synclab.routes``.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    state_name = "round"

    def __init__(
        self,
        *,
        every: int | Literal["epoch", "end"] = 32,
        outer_lr: float = 1.0,
        outer_momentum: float = 0.0,
        warmup_steps: int = 0,
        overlap: bool = False,
        balance: Literal["batch", "steps"] | None = None,
        max_batch_size: int | Sequence[int] | None = None,
        offload: bool = False,
        route: str | Route = "native",
        codec: str | Codec | None = None,
        elastic: bool = False,
        coordinator: str | None = None,
        own_data: bool = False,
    ) -> None:
        if isinstance(every, str) and every not in ("epoch", "end"):
            raise ValueError(unknown("every", every, ["epoch", "end"]) + " Or give a number of steps.")
        if balance not in (None, "batch", "steps"):
            raise ValueError(unknown("balance", balance, ["batch", "steps"]) + " Or None, for equal work.")
        require(isinstance(every, str) or is_count(every), "every", every, "1 or more, 'epoch' or 'end'")
        require_outer_step(outer_lr, outer_momentum)
        require(warmup_steps == 0 or is_count(warmup_steps), "warmup_steps", warmup_steps, "0 or more")
        require_switch("offload", offload)
        require_switch("overlap", overlap)
        if overlap and isinstance(every, str):
            raise ValueError(f"overlap=True needs every as a number of steps, not {every!r}.")
        require_largest_batch(max_batch_size, balance)
        if warmup_steps and balance == "steps":
            raise ValueError("A warm-up has equal steps. Use balance='batch', or warmup_steps=0.")
        super().__init__(elastic=elastic, coordinator=coordinator, own_data=own_data)
        if elastic and balance == "steps":
            raise ValueError("Elastic rounds cannot have balance='steps'. Use balance='batch'.")
        if own_data and balance == "steps":
            raise ValueError(
                "With balance='steps' a node counts by its speed, and with own_data=True it must count by "
                "its data. Use balance='batch'."
            )
        self.every = every
        self.outer_lr = outer_lr
        self.outer_momentum = outer_momentum
        self.warmup_steps = warmup_steps
        self.overlap = overlap
        self.balance = balance
        self.offload = offload
        self.route = routes.resolve(route)
        self.codec = codecs.resolve(codec)
        self.max_batch_size = max_batch_size
        self._period = math.inf if isinstance(every, str) else every
        self._fragments = fragment_count(int(every), unequal_steps=balance == "steps") if overlap else 1
        self._warm_up = GradientSync(route=self.route, codec=self.codec)
        self._agreed: AgreedModel | None = None
        """θ and the outer optimiser. None before ``start``, and during the warm-up."""
        self._mid_round = False
        """Whether this replica has trained since the replicas last held the same weights."""

    def spec(self) -> Spec:
        return Spec(
            "round",
            self.route,
            self.codec,
            self.balance,
            every=self._period,
            one_shot=self.every == "end",
            overlap=self.overlap,
            momentum=self.outer_momentum > 0,
            offload=self.offload,
        )

    def stats(self) -> Stats:
        # With overlap the replicas never agree, but all hold the same θ.
        is_streaming = isinstance(self._agreed, StreamedModel) and self._mid_round
        return Stats(not self._mid_round, agreed_weights=self._agreed_weights if is_streaming else dict)

    @property
    def syncs_gradients(self) -> bool:
        return self._agreed is None and self.replica.step < self.warmup_steps

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        self.route = replica.group.connect(self.route)
        if self.warmup_steps:
            self._warm_up.attach(replica)
        if self.balance == "steps":
            replica.shares = StepBalance(replica.group, self._starts_round_in)
        elif (
            self.balance
            and needs_balance(replica.group, self.max_batch_size)
            and not isinstance(replica.shares, BatchBalance)
        ):
            replica.shares = balance_type(self.own_data)(replica.group, replica.module, self.max_batch_size)

    def start(self) -> None:
        self.close()
        self._round_start = 0
        self._next_fragment = 0
        self._samples: list[float] = [0]
        """This replica's samples in the round. With overlap: in each fragment's turn, the latest first."""
        self._has_result = False
        """Whether every part of θ has been averaged at least once."""
        if not self.syncs_gradients:
            self._begin_rounds()

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        return self._warm_up.average(bucket)

    def after_backward(self) -> None:
        if self._agreed is not None:
            self._agreed.notice_unfrozen()
        elif self.warmup_steps:
            self._warm_up.after_backward()

    def after_batch(self, weight: float) -> None:
        if self._agreed is not None:
            self._mid_round = True
            self._samples[0] += weight

    def after_step(self) -> None:
        if self._agreed is None:
            if not self.syncs_gradients:
                self._begin_rounds()
            return
        self._mid_round = True
        if isinstance(self._agreed, StreamedModel):
            self._send_due_fragments(self._agreed)
        elif self.replica.step - self._round_start >= self._period:
            self._end_round()

    def after_epoch(self) -> None:
        if self.every == "epoch" and self._mid_round:
            self._end_round()

    def on_load(self) -> None:
        """Make the loaded weights θ. Rounds still end at the same steps as without the load."""
        if self._agreed is None:
            return
        self._agreed.settle()
        self._agreed.close()
        if self.codec is not None:
            self.codec.load_state_dict({})
        self.replica.group.average_where_different(self.replica.tensors())
        self._agreed = self._new_agreed_model()
        self._samples = [0]
        self._mid_round = False
        self._has_result = False

    def settle(self) -> None:
        if self._agreed is not None:
            self._agreed.settle()

    def hand_over(self) -> Handover:
        """A node that joins in mid-round starts from θ, and counts by the samples that it adds."""
        if self._agreed is None:
            return super().hand_over()
        for_joiners = self._agreed.hand_over()
        parameters = self.replica.parameters()
        theta = {name: values for name, values in self._agreed.values().items() if name in parameters}
        shared: State = self.shared_state() | {"joining": for_joiners, "mid_round": self._mid_round}
        # Only what the model's own tensors cannot hold comes twice. The momenta come with ``for_joiners``.
        in_weights = {name for name in theta if theta[name].dtype == parameters[name].dtype}
        wider = {name: values for name, values in self._agreed.values().items() if name not in in_weights}
        shared["agreed"] |= {"theta": wider, "momenta": {}}
        return Handover(self.replica.tensors() | theta, shared)

    def join(self, shared: State) -> None:
        self.start()
        if self._agreed is not None:
            own = {"mid_round": shared["mid_round"], "round_samples": 0, "earlier_samples": []}
            self.load_state(shared, own | shared["joining"])
            self._agreed.join(shared["joining"])

    def agree(self) -> dict[str, Tensor]:
        return self._warm_up.agree() if self._agreed is None else self._adopt_mean(self._agreed)

    def estimate_agreed(self) -> dict[str, Tensor]:
        """Guess the mean without a message: θ, plus 1/√M of this replica's progress, for M replicas.

        The true share lies between 1, if all replicas move alike, and the 1/M that is this replica's own.
        """
        if self._agreed is None or not self._mid_round or not self._has_result:
            return {}
        edited = self.replica.edits.edited() | self.replica.edits.pending()
        theta = self._agreed.values()
        replaced = {}
        for name, own in self.replica.parameters().items():
            if name in theta and name not in edited:
                replaced[name] = own.to("cpu", copy=True)
                own.lerp_(theta[name].to(own), 1 - self.replica.group.replicas**-0.5)
        return replaced

    def agree_for_checkpoint(self) -> dict[str, Tensor]:
        """Put the last round's θ in place, or the mean if there is none yet or an edit has outdated it."""
        if self._agreed is None:
            return {}
        if not self._has_result or self._agreed.edited_anywhere():
            return self.agree_closely()
        stored = self.replica.group.is_leader or self.replica.group.sharded
        return self._agreed.adopt_last() if stored and self._mid_round else {}

    def agree_closely(self) -> dict[str, Tensor]:
        """Put the mean in place, in int8 if the codec, like top-k or PowerSGD, would drop most of it."""
        if self._agreed is None:
            return self.agree()
        return self._adopt_mean(self._agreed, in_int8=self.spec().validates_roughly)

    def finish(self) -> None:
        if self.every == "end" and self._mid_round:
            self._end_round()
        # A cut-short round gets no momentum: the result is the model that validation last saw.
        if self.replica.group.differing(self.replica.tensors()):
            self.agree_closely()
        if self._agreed is not None:
            check_agreement(self.replica.group, self.replica.tensors())
        self._mid_round = False

    def close(self) -> None:
        self._warm_up.close()
        if self._agreed is not None:
            self._agreed.close()
        self._agreed = None
        self._mid_round = False

    def shared_state(self) -> State:
        if self._agreed is None:
            return {}
        place = {"round_start": self._round_start, "next_fragment": self._next_fragment}
        return {"agreed": self._agreed.state_dict(), "has_result": self._has_result, **place}

    def local_state(self) -> State:
        if self._agreed is None:
            return self._warm_up.local_state() if self.syncs_gradients else {}
        self._agreed.settle()
        samples = {"round_samples": self._samples[0], "earlier_samples": self._samples[1:]}
        return self._agreed.local_state() | samples | {"mid_round": self._mid_round}

    def load_state(self, shared: State, local: State) -> None:
        if "agreed" not in shared:
            self._warm_up.load_state(shared, local)
            return
        agreed = self._agreed or self._begin_rounds()
        agreed.settle()
        agreed.load_state_dict(shared["agreed"])
        agreed.load_local_state(local)
        self._round_start = shared["round_start"]
        self._mid_round = local["mid_round"]
        self._next_fragment = shared["next_fragment"] % self._fragments
        self._has_result = shared.get("has_result", self._round_start > self.warmup_steps)
        self._samples = [local["round_samples"], *local["earlier_samples"]]

    def carry_over(self, shared: State) -> None:
        if "agreed" in shared and self._agreed is not None:
            self._agreed.load_momenta(shared["agreed"])

    @property
    def _weight_in_mean(self) -> float | None:
        """This replica's weight in the mean, or None if all count alike."""
        # With balance="steps", a rank that takes more steps has moved further already, and is not weighted.
        is_uneven = self.balance == "batch" or self.replica.group.is_elastic or self.own_data
        return sum(self._samples) if is_uneven else None

    def _agreed_weights(self) -> dict[Tensor, Tensor]:
        """θ's value for each parameter and buffer, for ``Stats.agreed_weights``."""
        theta = self._agreed.values() if self._agreed else {}
        module = self.replica.module
        return {
            own: torch.view_as_complex(theta[name]) if own.is_complex() else theta[name].to(own.dtype)
            for name, own in (*self.replica.named_parameters().items(), *module.named_buffers())
            if name in theta
        }

    def _starts_round_in(self, steps: int) -> bool:
        """Whether a round begins ``steps`` steps from now."""
        return not self.overlap and (self.replica.step + steps - self._round_start) % self._period == 0

    def _begin_rounds(self) -> AgreedModel:
        """End the warm-up, if there was one, and make the current weights θ."""
        if self.warmup_steps:
            self._warm_up.finish()
            self._warm_up.close()
            if self.codec is not None:
                self.codec.load_state_dict({})
        self._agreed = self._new_agreed_model()
        self._round_start = self.replica.step
        return self._agreed

    def _new_agreed_model(self) -> AgreedModel:
        codec = self.spec().round_codec
        rule = self.replica, self.route, codec, self.outer_lr, self.outer_momentum, self.offload
        return StreamedModel(*rule, fragments=self._fragments) if self.overlap else AgreedModel(*rule)

    def _adopt_mean(self, agreed: AgreedModel, *, in_int8: bool = False) -> dict[str, Tensor]:
        """Put the replicas' mean in the model without ending the round. Returns the values it replaces."""
        edited = agreed.edited_anywhere()
        if self._mid_round:
            return agreed.adopt_mean(edited, self._weight_in_mean, in_int8=in_int8)
        return agreed.adopt_mean_of_edits(edited)

    def _end_round(self) -> None:
        assert self._agreed is not None
        self._agreed.outer_step(self._weight_in_mean)
        self._round_start = self.replica.step
        self._samples = [0]
        self._mid_round = False
        self._has_result = True

    def _send_due_fragments(self, agreed: StreamedModel) -> None:
        """With overlap, send the fragments whose turn has come. Turns are spread evenly over the round."""
        step = self.replica.step
        fragments = self._fragments
        every = int(self.every)
        while (step - self._round_start) * fragments >= (self._next_fragment + 1) * every:
            agreed.send(self._next_fragment, self._weight_in_mean)
            self._has_result |= agreed.sent > fragments
            self._samples = [0, *self._samples][:fragments]
            self._next_fragment = (self._next_fragment + 1) % fragments
            if self._next_fragment == 0:
                self._round_start += every


class LocalSGD(ModelAveraging):
    """Local SGD: the plain mean of the models every few steps (https://arxiv.org/abs/1805.09767).

    It is model averaging under its best-known name, with the same defaults.

    Args:
        every: The length of a round: a number of optimiser steps, ``"epoch"``, or ``"end"`` for one average
            after training.
        outer_lr: The outer optimiser's learning rate η. 1 without momentum gives the plain mean.
        outer_momentum: The outer optimiser's Nesterov momentum β. 0 turns it off.
        warmup_steps: The number of steps that synchronise gradients, through the same route and codec, before
            the first round (post-local SGD).
        overlap: Cut the model into up to 16 fragments that take turns, and travel while training goes on.
            Each is still averaged once in ``every`` steps, which must be a number.
        balance: For unequal devices. ``"batch"`` sizes batches by speed, and ``"steps"`` lets fast workers
            take more steps in a round. Either way, every sample counts alike. ``None`` gives all equal work.
        max_batch_size: With ``balance="batch"``, the most samples that fit a device at once: one number, or
            one for each rank. A larger share runs as micro-batches.
        offload: Keep the agreed model, the outer momentum and the codec's error in host memory.
        route: How the bytes travel: ``"native"``, ``"ring"``, ``"sharded_ps"``, ``"ps"``, or an object from
            ``synclab.routes``.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """


class DiLoCo(ModelAveraging):
    """DiLoCo: long rounds, and an outer optimiser with Nesterov momentum (https://arxiv.org/abs/2311.08105).

    It is model averaging with the paper's defaults. Short rounds want less momentum. The inner optimiser is
    your own; the paper's is AdamW.

    Args:
        every: The length of a round: a number of optimiser steps, ``"epoch"``, or ``"end"`` for one average
            after training.
        outer_lr: The outer optimiser's learning rate η. 1 without momentum gives the plain mean.
        outer_momentum: The outer optimiser's Nesterov momentum β. 0 turns it off.
        warmup_steps: The number of steps that synchronise gradients, through the same route and codec, before
            the first round (post-local SGD).
        overlap: Cut the model into up to 16 fragments that take turns, and travel while training goes on.
            Each is still averaged once in ``every`` steps, which must be a number.
        balance: For unequal devices. ``"batch"`` sizes batches by speed, and ``"steps"`` lets fast workers
            take more steps in a round. Either way, every sample counts alike. ``None`` gives all equal work.
        max_batch_size: With ``balance="batch"``, the most samples that fit a device at once: one number, or
            one for each rank. A larger share runs as micro-batches.
        offload: Keep the agreed model, the outer momentum and the codec's error in host memory.
        route: How the bytes travel: ``"native"``, ``"ring"``, ``"sharded_ps"``, ``"ps"``, or an object from
            ``synclab.routes``.
        codec: What is sent: ``None`` for exact values, ``"fp16"``, ``"bf16"``, ``"int8"``, ``"int4"``,
            ``"topk"``, ``"powersgd"``, or an object from ``synclab.codecs``.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    def __init__(self, *, every: int = 500, outer_lr: float = 0.7, outer_momentum: float = 0.9, **more: Any):
        super().__init__(every=every, outer_lr=outer_lr, outer_momentum=outer_momentum, **more)
