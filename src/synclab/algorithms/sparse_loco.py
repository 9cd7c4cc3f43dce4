"""SparseLoCo: model averaging that sends only the largest values, in 2 bits."""

from typing import Any, Literal

from torch import Tensor

from synclab._checks import require_switch
from synclab.algorithms.model_averaging import ModelAveraging
from synclab.codecs import QuantisedTopK


class SparseLoCo(ModelAveraging):
    """SparseLoCo: rounds that send only the largest values, in 2 bits (https://arxiv.org/abs/2508.15706).

    With θ the agreed model and θᵢ that of worker i, a round adds the pseudo-gradient θ − θᵢ to the worker's
    error feedback eᵢ, and sends a part of that:

        eᵢ ← error_decay · eᵢ + (θ − θᵢ)
        qᵢ = quantised(top-k(eᵢ))
        eᵢ ← eᵢ − qᵢ
        θ ← θ − η · mean(qᵢ)

    It is model averaging with the codec ``QuantisedTopK``. The mean is over all workers, also those that did
    not send an index, so sparse rounds gain from an ``outer_lr`` above its default of 1.

    Args:
        every: The length of a round: a number of optimiser steps, ``"epoch"``, or ``"end"`` for one average
            after training, which is dense and in int8.
        density: The share of each chunk of 4,096 values that is sent.
        error_decay: The share of the error that is kept from one round to the next.
        dense_means: Between two rounds, validate and end training with a dense mean of the replicas, in int8.
            ``False`` uses the rounds' codec, which drops most of the progress since the last round. That
            hardly matters once the learning rate has decayed to zero.
        outer_lr: The outer optimiser's learning rate η.
        outer_momentum: The outer optimiser's Nesterov momentum. The paper uses none.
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
        codec: Must be ``None``: ``density`` and ``error_decay`` set SparseLoCo's own codec.
        elastic: Go on when a node is lost, and let nodes join during training.
        coordinator: With ``elastic=True``, the ``"host:port"`` of ``synclab coordinator``. With one, the job
            also outlives rank 0.
        own_data: Each node's loader holds data that only that node has. A node is weighted by its share of
            all the data.
    """

    def __init__(
        self,
        *,
        every: int | Literal["epoch", "end"] = 15,
        density: float = 1 / 32,
        error_decay: float = 0.95,
        dense_means: bool = True,
        **more: Any,
    ) -> None:
        if more.pop("codec", None) is not None:
            raise ValueError("SparseLoCo has a codec of its own. Set density, or use ModelAveraging.")
        require_switch("dense_means", dense_means)
        super().__init__(every=every, codec=QuantisedTopK(density=density, error_decay=error_decay), **more)
        self.density = density
        self.error_decay = error_decay
        self.dense_means = dense_means

    def agree(self) -> dict[str, Tensor]:
        """Put the replicas' mean in the model for a validation. Returns the values that it replaces."""
        # The parent's ``agree_closely`` sends every value in int8, and its ``agree`` sends top-k.
        if self.dense_means and self._mid_round:
            return super().agree_closely()
        return super().agree()

    def agree_closely(self) -> dict[str, Tensor]:
        """The same as ``agree``, so that training ends with the model that its last validation saw."""
        return self.agree()
