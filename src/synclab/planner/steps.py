"""Guesses the steps that a method needs to reach DDP's quality, for when nothing has been trained."""

from synclab.codecs import Gathered, PowerSGD
from synclab.core.spec import Spec
from synclab.planner.setting import Setting

# The steps of gradient sync with top-k or PowerSGD, as a multiple of DDP's.
_SPARSE_CODECS = 1.2
# The assumed steps between two averages inside a site.
_STEPS_TO_MIX = 3
# Without lead and boost, drift costs as if averages were this many times rarer.
_WITHOUT_ACCELERATION = 3


def guessed_steps(method: Spec, every: float, workers: int, setting: Setting) -> float:
    """The steps to DDP's quality, as a multiple of those of DDP on the whole cluster.

    ``workers`` of the cluster's devices train, and each weight is averaged once in ``every`` steps. The
    cluster's batch is taken to be the critical one (McCandlish et al., 2018), at which half of the samples
    are lost to its size. The curves for the cost of drift are rough fits to the tasks of
    ``benchmarks/simulator.py``.
    """
    replicas = workers if method.unequal_steps else min(workers, setting.replicas)
    smaller_batch = (1 + setting.workers / workers) / 2
    # However rarely replicas average, they need no more steps than one of them alone.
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
