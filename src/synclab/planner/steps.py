"""Guesses the steps that a method needs to reach DDP's quality, for when nothing has been trained."""

from synclab.codecs import Gathered, PowerSGD
from synclab.core.spec import Spec
from synclab.planner.setting import Setting

# The steps of gradient sync with top-k or PowerSGD, as a multiple of DDP's.
_SPARSE_CODEC_RATIO = 1.2
# The assumed steps between two averages inside a site.
_PERIOD_INSIDE_SITE = 3
# With ``accelerate=False``, partial averaging costs as if its averages were this many times rarer.
_UNACCELERATED_FACTOR = 3


def guessed_step_ratio(method: Spec, every: float, workers: int, setting: Setting) -> float:
    """The steps to DDP's quality, as a multiple of those of DDP on the whole cluster.

    ``workers`` of the cluster's devices train, and each weight is averaged once in ``every`` steps, which may
    be infinite. With a batch of B samples, the steps go as 1 + B_crit / B (https://arxiv.org/abs/1812.06162).
    The whole cluster's batch is taken to be that critical size.
    """
    batch_penalty = (1 + setting.workers / workers) / 2
    if not method.local_optimizers:
        # The codecs whose payloads are gathered are the top-k ones.
        is_sparse = isinstance(method.codec, Gathered | PowerSGD)
        return batch_penalty * (_SPARSE_CODEC_RATIO if is_sparse else 1.0)
    # With unequal steps, even the devices of one node train apart.
    replicas = workers if method.unequal_steps else min(workers, setting.replicas)
    if replicas == 1:
        return batch_penalty
    # However rarely replicas average, they need no more steps than one of them alone.
    most_drift_penalty = (1 + replicas) / 2
    return batch_penalty * min(_drift_penalty(method, every, replicas, setting), most_drift_penalty)


def _drift_penalty(method: Spec, every: float, replicas: int, setting: Setting) -> float:
    """The factor on the steps because the replicas drift apart between two averages.

    The numbers in both curves are rough fits to the tasks of ``benchmarks/simulator.py``.
    """
    if method.engine != "partial":
        # With Adam, a round costs as if it were four steps longer.
        drift = (replicas - 1) * (every + 4)
        return float((1 + drift / 50) ** 0.6)
    sites = min(setting.places, replicas) if method.follows_link else replicas
    between_sites = (sites - 1) * every
    inside_sites = (replicas - sites) * min(every, _PERIOD_INSIDE_SITE)
    drift = (between_sites + inside_sites) * (1 if method.accelerate else _UNACCELERATED_FACTOR)
    return float((1 + (drift / 150) ** 2) ** 0.4)
