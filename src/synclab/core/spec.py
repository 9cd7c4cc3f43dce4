"""What an algorithm tells others about itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from torch import Tensor

from synclab.codecs import Codec
from synclab.routes import Native, Route


@dataclass(frozen=True)
class Spec:
    """What an algorithm is. The planner knows its costs from this alone."""

    engine: Literal["gradient", "round", "partial", "fusion", "backup"] = "gradient"
    """When replicas meet: at every step, in rounds, fragment by fragment, or never, on a server."""
    route: Route = field(default_factory=Native)
    codec: Codec | None = None
    balance: Literal["batch", "steps"] | None = None
    every: float = 1
    """Steps between a worker's exchanges: infinite where they do not go by steps."""
    one_shot: bool = False
    overlap: bool = False
    momentum: bool = False
    backups: int = 0
    patience: float | None = None
    """With a server: the seconds of silence after which it goes on without a worker."""
    dedicated: bool = False
    offload: bool = False
    """Whether its copies of the model lie in host memory."""
    accelerate: bool = True
    """Under partial averaging: whether it leads and boosts."""
    auto: Literal["exact", "lossy"] | None = None
    """What it may choose from, if it chooses. The other fields are then those of its current choice."""
    scope: Literal["cluster", "node", "device"] = "cluster"
    bits: int | None = None
    follows_link: bool = False
    """Under partial averaging: whether the link sets ``every``, and ``bits`` where they are not given."""

    @property
    def exact(self) -> bool:
        """Whether it makes DDP's updates, on the devices in its scope."""
        return self.engine == "gradient" and self.codec is None

    @property
    def has_server(self) -> bool:
        return self.engine in ("fusion", "backup")

    @property
    def local_optimizers(self) -> bool:
        """Whether each rank's optimiser sees other gradients."""
        return self.engine in ("round", "partial", "fusion")

    @property
    def validates_roughly(self) -> bool:
        """Whether a validation's mean is too coarse to be the final model."""
        return self.engine == "round" and self.codec is not None and not self.codec.dense

    @property
    def checkpoints_the_mean(self) -> bool:
        """Whether the ranks know no model that is as good as their mean, so that a checkpoint takes that."""
        return self.engine == "partial"

    @property
    def unequal_steps(self) -> bool:
        return self.has_server or self.balance == "steps"


@dataclass(frozen=True)
class Stats:
    """How an algorithm stands."""

    agreed: bool = True
    """Whether all replicas hold the same weights now."""
    explanation: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """Of the last epoch."""
    agreed_weights: Callable[[], dict[Tensor, Tensor]] = dict
    """On rank 0, with no exchange: the latest agreed values of tensors that hold its own, if it has them."""
    loss_bound: float | None = None
    """How far above DDP's the final loss is to be at most, by what the algorithm last said."""
    link: tuple[float, float] | None = None
    """The bytes a second and the seconds a hop of the slowest link, if the algorithm has measured them."""
