"""How an algorithm describes itself to the synchroniser, the planner and the loggers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from synclab.codecs import Codec, Int8
from synclab.routes import Native, Route


@dataclass(frozen=True)
class Spec:
    """An algorithm's configuration, from which the planner can predict its costs."""

    engine: Literal["gradient", "round", "partial", "fusion", "backup"] = "gradient"
    """When replicas synchronise.

    "gradient" is at every step, "round" every few steps, and "partial" a part of the model at every step.
    With "fusion" and "backup", each exchanges with a server instead.
    """
    route: Route = field(default_factory=Native)
    codec: Codec | None = None
    balance: Literal["batch", "steps"] | None = None
    """What follows the devices' speeds: the batch sizes, or the numbers of steps."""
    every: float = 1
    """The steps between a worker's exchanges. Infinite if they are not counted in steps."""
    one_shot: bool = False
    """Whether the replicas are averaged only once, at the end."""
    overlap: bool = False
    """Whether exchanges run in the background of training."""
    momentum: bool = False
    """Whether there is an outer momentum."""
    backups: int = 0
    """With a server: how many of the slowest workers a step does not wait for."""
    patience: float | None = None
    """With a server: the seconds of silence after which it goes on without a worker."""
    dedicated: bool = False
    """With a server: whether its node only serves, and does not train."""
    offload: bool = False
    """Whether its copies of the model lie in host memory."""
    accelerate: bool = True
    """Under partial averaging: whether its two accelerations, the lead and the boost, are on."""
    auto: Literal["exact", "lossy"] | None = None
    """For ``Auto``: the kind of method that it may choose. The other fields describe its current choice."""
    scope: Literal["cluster", "node", "device"] = "cluster"
    """The devices that take part in the training."""
    bits: int | None = None
    """Under partial averaging: the bits for each value that is sent."""
    follows_link: bool = False
    """Under partial averaging: whether the link sets ``every``, and ``bits`` where they are not given."""

    @property
    def exact(self) -> bool:
        """Whether the algorithm makes DDP's updates, on the devices in its scope."""
        return self.engine == "gradient" and self.codec is None

    @property
    def has_server(self) -> bool:
        return self.engine in ("fusion", "backup")

    @property
    def local_optimizers(self) -> bool:
        """Whether each rank's optimiser sees different gradients, and so has a state of its own."""
        return self.engine in ("round", "partial", "fusion")

    @property
    def validates_roughly(self) -> bool:
        """Whether the codec makes a validation's mean too coarse to be the final model."""
        return self.engine == "round" and self.codec is not None and not self.codec.dense

    @property
    def round_codec(self) -> Codec | None:
        """The codec in which a round travels.

        What a sparse codec holds back waits for the next round. A single round has none, and so takes int8.
        """
        return Int8() if self.one_shot and self.validates_roughly else self.codec

    @property
    def checkpoints_the_mean(self) -> bool:
        """Whether a checkpoint must take the replicas' mean, since no rank holds as good a model."""
        return self.engine == "partial"

    @property
    def unequal_steps(self) -> bool:
        """Whether fast ranks take more optimiser steps than slow ones."""
        return self.has_server or self.balance == "steps"


@dataclass(frozen=True)
class Stats:
    """An algorithm's current state, for the synchroniser and for reports."""

    agreed: bool = True
    """Whether all replicas hold the same weights now."""
    explanation: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """The last epoch's metrics."""
    agreed_weights: Callable[[], dict[Tensor, Tensor]] = dict
    """On rank 0, without communication: maps the model's tensors to their latest agreed values, if known."""
    loss_bound: float | None = None
    """The algorithm's latest estimate of how far above DDP's the final loss will be at most."""
    link: tuple[float, float] | None = None
    """The slowest link's bytes per second and latency in seconds, if the algorithm has measured them."""
