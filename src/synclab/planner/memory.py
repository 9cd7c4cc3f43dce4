"""The memory that a method needs on its busiest rank, beyond the model, its gradient and the optimiser."""

from synclab.codecs.fragments import fragment_count
from synclab.core.spec import Spec


def extra_models(method: Spec, workers: int) -> float:
    """At the peak of a step, in fp32 copies of the trained parameters."""
    if method.scope == "device":
        return 0.0
    coding = 0.0 if method.codec is None else method.codec.extra_models
    if method.engine == "gradient":
        return 1 + coding
    if method.engine == "partial":
        # Four tables, and a fragment's workspace. One that the link sets may be the whole model.
        return 4 + 8 / method.every
    if method.engine == "round" and method.overlap:
        fragments = fragment_count(int(method.every), unequal_steps=method.balance == "steps")
        # The codec's error is whole, and its workspace is a fragment's.
        return 1 + method.momentum + min(coding, 1) + (3 + max(coding - 1, 0)) / fragments
    if method.engine == "round":
        return 2 + method.momentum + coding
    if method.engine == "fusion":
        # Each worker has a view and a message there, and under the paper's rule its latest model too.
        return 5 + 2 * workers if method.momentum else 6 + 3 * workers
    return 1.5 + workers
