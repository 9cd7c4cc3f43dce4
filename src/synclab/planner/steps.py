"""Guesses of the steps to DDP's quality, as multiples of DDP's own, for when nothing has been trained."""

from synclab.codecs import Gathered, PowerSGD
from synclab.core.spec import Spec
from synclab.planner.setting import Setting

_SPARSE_CODECS = 1.2
# Between two averages inside a site.
_STEPS_TO_MIX = 3
_WITHOUT_ACCELERATION = 3
"""Without lead and boost, drift costs as if averages were this many times rarer."""


def guessed_steps(method: Spec, every: float, workers: int, setting: Setting) -> float:
    """``workers`` of the cluster's train, and each weight is averaged once in ``every`` steps.

    The cluster's batch is taken to be the critical one (McCandlish et al., 2018), at which half of the
    samples are lost to its size. The cost of drift is about that of the simulator's tasks.
    """
    replicas = workers if method.unequal_steps else min(workers, setting.replicas)
    smaller_batch = (1 + setting.workers / workers) / 2
    one_alone = (1 + replicas) / 2
    if method.engine == "partial":
        places = min(setting.places, replicas) if method.follows_link else replicas
        drift = (places - 1) * every + (replicas - places) * min(every, _STEPS_TO_MIX)
        drift *= 1 if method.accelerate else _WITHOUT_ACCELERATION
        return smaller_batch * float(min((1 + (drift / 150) ** 2) ** 0.4, one_alone))
    if method.local_optimizers:
        # Adam's steps fall short in rounds, as if they were longer.
        drift = (replicas - 1) * (every + 4)
        return smaller_batch * float(min((1 + drift / 50) ** 0.6, one_alone))
    return smaller_batch * (_SPARSE_CODECS if isinstance(method.codec, Gathered | PowerSGD) else 1.0)
