"""Every strategy that has a name, and its main variants, with what each promises.

``python -m tests.strategies.variants`` runs the whole contract suite on these, and on all codecs and routes.
"""

import sys
from dataclasses import replace
from functools import partial

from pytorch_lightning.strategies import StrategyRegistry

import synclab
from synclab.integrations.lightning.strategy import Adapter
from synclab.lab.cluster.rank_context import LOOPBACK
from synclab.testing import Report, check

EXACT, REPEATABLE = {"exact": True}, {"repeatable": True}
NAMES = [name for name, entry in StrategyRegistry.items() if issubclass(entry["strategy"], Adapter)]
Averaging = synclab.ModelAveragingStrategy


class OnASlowLink(synclab.algorithms.Auto):
    """On loopback it would keep to DDP's updates."""

    def measure(self):
        return replace(super().measure(), bytes_per_second=1e3, hop_seconds=0.5)


def on_a_slow_link(elastic=False, **arguments):
    return synclab.SyncStrategy(OnASlowLink(lossy=True, elastic=elastic), **arguments)


def elastic(part):
    if isinstance(part, str):
        part = partial(StrategyRegistry[part]["strategy"], **StrategyRegistry[part]["init_params"])
    return partial(part, elastic=True)


VARIANTS = {name: (name, {}) for name in NAMES} | {
    "gradient_sync": ("gradient_sync", EXACT | REPEATABLE),
    "bml": (partial(synclab.BMLStrategy, interfaces=[LOOPBACK], codec="int8"), REPEATABLE),
    "boa": ("boa", EXACT),
    "model_averaging": (partial(Averaging, every=4, outer_momentum=0.3, codec="int8"), REPEATABLE),
    "local_sgd": ("local_sgd", REPEATABLE),
    "diloco": (partial(synclab.DiLoCoStrategy, every=4, outer_momentum=0.3), REPEATABLE),
    "overlap": (partial(Averaging, every=4, overlap=True, outer_momentum=0.3, codec="int4"), REPEATABLE),
    "partial_averaging": (partial(synclab.PartialAveragingStrategy, every=1.5), REPEATABLE),
    "warm_up": (partial(Averaging, every=2, warmup_steps=3, codec="fp16"), REPEATABLE),
    "synclab": ("synclab", EXACT),
    "auto_lossy": (on_a_slow_link, {}),
    "one_shot": (partial(Averaging, every="end", offload=True), REPEATABLE),
    "batch_balance": (partial(Averaging, every="epoch", balance="batch"), {}),
    "step_balance": (partial(Averaging, every=4, balance="steps"), {}),
    "delta_fusion": (partial(synclab.MeanFusionStrategy, fusion="delta", codec="powersgd"), {}),
}
WITH_A_SERVER = ("mean_fusion", "delta_fusion", "backup_workers")
# With balance="steps" there is no step at which a node could join.
NOT_ELASTIC = (*WITH_A_SERVER, "step_balance")
VARIANTS |= {
    f"elastic_{name}": (elastic(part), promises)
    for name, (part, promises) in VARIANTS.items()
    if name not in NOT_ELASTIC
}

if __name__ == "__main__":
    parts = {name: (name, {}) for name in (*synclab.codecs.Codec.by_name, *synclab.routes.Route.by_name)}
    parts["BML"] = synclab.routes.BML(interfaces=[LOOPBACK]), {}
    parts["Striped"] = synclab.routes.Striped(interfaces=[LOOPBACK] * 2), {}
    outcomes = []
    for name, (part, promises) in (VARIANTS | parts).items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            report = check(part, **promises)
            print(f"{name}: {report!r}", flush=True)
            outcomes += report.outcomes
    print(f"{len(outcomes)} cases: {Report(tuple(outcomes)).summary}")
    sys.exit(not Report(tuple(outcomes)))
