"""What the training thread knows of the job, read at one moment for the thread that reports."""

from dataclasses import dataclass

from synclab.core.algorithm import Algorithm
from synclab.core.spec import Spec, Stats
from synclab.groups.base import ReplicaGroup
from synclab.groups.sites import Links, Speed
from synclab.routes import Native

_ENGINES = {
    "gradient": "gradient sync",
    "round": "model averaging",
    "partial": "partial averaging",
    "fusion": "mean fusion",
    "backup": "backup workers",
}


@dataclass(frozen=True)
class Situation:
    """A snapshot of the algorithm and the group. Ranks are numbered as when the job was started."""

    method: str
    """The algorithm in words."""
    spec: Spec
    is_ddp: bool
    """Whether the algorithm does just what DDP does."""
    loss_bound: float | None
    """How far above DDP's the final loss is expected to be at most, or None if not known."""
    leader: int | None
    """The leader's rank. None while this rank is outside an elastic job."""
    ranks: tuple[int, ...]
    """The ranks that are not lost."""
    links: Links | None
    """The links' speeds, or None if they have not been measured."""
    own_data: bool = False
    """Whether each node has data of its own, so that none could train alone."""


def situation_of(algorithm: Algorithm) -> Situation:
    """Take the snapshot. This sends no message, and reads nothing from a GPU."""
    group = algorithm.replica.group
    has_cut = algorithm.replica.shares.has_cut
    spec = algorithm.spec()
    stats = algorithm.stats()
    lost = group.lost
    # With lossy=True, batches are cut even where that changes the gradient.
    is_exact = spec.exact and not (has_cut and spec.auto == "lossy")
    is_plain = type(spec.route.given) is Native and not has_cut and not group.is_elastic
    return Situation(
        _in_words(algorithm, spec, has_cut),
        spec,
        is_ddp=spec.exact and is_plain,
        loss_bound=0.0 if is_exact and stats.loss_bound is None else stats.loss_bound,
        leader=group.job_ranks[group.leader] if group.is_in else None,
        ranks=tuple(job_rank for rank, job_rank in enumerate(group.job_ranks) if rank not in lost),
        links=links_of(group, stats),
        own_data=algorithm.replica.shares.own_data,
    )


def links_of(group: ReplicaGroup, stats: Stats) -> Links | None:
    """The links as the group has measured them, or else the one rate that the algorithm has measured."""
    if group.links is not None or stats.link is None:
        return group.links
    return Links((), Speed(*stats.link))


def _in_words(algorithm: Algorithm, spec: Spec, has_cut: bool) -> str:
    parts = [_ENGINES[spec.engine]]
    if spec.codec is not None:
        parts.append(type(spec.codec).__name__)
    if has_cut:
        parts.append("batch sizes by speed")
    if spec.balance == "steps":
        parts.append("steps by speed")
    if algorithm.elastic:
        parts.append("elastic")
    return f"{type(algorithm).__name__} ({', '.join(parts)})"
