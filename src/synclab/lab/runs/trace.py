"""What one rank recorded while it trained."""

from dataclasses import dataclass, field


@dataclass
class Step:
    """One step, as one rank saw it."""

    end: float
    """Seconds since the first step began."""
    blocked: float
    """Seconds of this step spent in synchronisation: coding, sending, or waiting for others."""
    samples: int
    """The samples that this rank trained on. Where ranks take unequal steps, a step is the cluster's."""
    payload: float
    """Bytes that this rank sent in this step, without headers."""
    hops: int
    """How many times in a row those bytes paid the link's latency."""
    agreed: bool
    """Whether all ranks held the same model at its end."""


@dataclass
class Trace:
    """One rank's steps, and the facts that the launcher needs to turn them into a result."""

    steps: list[Step] = field(default_factory=list)
    closing: Step | None = None
    """What followed the last batch: the final average, if there was one."""
    rank: int = 0
    device: str = ""
    averages_once: bool = False
    has_server: bool = False
    """Whether the agreed model is the interaction node's, which needs no other rank to be as far."""
    overlaps: bool = False
    """Whether a step's payload travels during the next steps."""
    choice: str = ""
    """What the strategy said that it chose."""
    loss_bound: float | None = None
    """How far above DDP's the loss was to end, as the strategy said half-way."""
    ports: int = 1
    """How many ports shared the payload."""
    messages: int = 0
    port_bytes: dict[int, int] = field(default_factory=dict)
    """On the first rank of an emulated node: the kernel's count after a step, or after the whole run."""
    uplink_bytes: dict[str, dict[str, int]] = field(default_factory=dict)
    """The kernel's count of the bytes ``up`` and ``down`` each emulated site's uplink."""
    link_factors: list[tuple[float, float]] = field(default_factory=list)
    """On rank 0: when the links' rate changed, and to what multiple of the cluster's."""
    fit_seconds: float = 0.0
    """From the start of ``fit`` to its end, for a task with ``steps``."""
    paced_seconds: float = 0.0
    """How long the emulated device was to compute."""
    late_seconds: float = 0.0
    """By how much the host overran that."""
    queued_seconds: float = 0.0
    """Time without a core that pacing did not make up for, in the worst thread."""
