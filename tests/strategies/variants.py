"""Every strategy that has a name, and its main variants, with what each promises."""

from functools import partial

from pytorch_lightning.strategies import StrategyRegistry

import synclab
from synclab.lab.cluster.launcher import LOOPBACK
from synclab.strategies.base import Engine

EXACT, REPEATABLE = {"exact": True}, {"repeatable": True}
NAMES = [name for name, entry in StrategyRegistry.items() if issubclass(entry["strategy"], Engine)]
Averaging = synclab.ModelAveragingStrategy

VARIANTS = {name: (name, {}) for name in NAMES} | {
    "gradient_sync": ("gradient_sync", EXACT | REPEATABLE),
    "bml": (partial(synclab.BMLStrategy, interfaces=[LOOPBACK], codec="int8"), REPEATABLE),
    "boa": ("boa", EXACT),
    "model_averaging": ("model_averaging", REPEATABLE),
    "diloco": (partial(Averaging, every=4, outer_momentum=0.3, codec="int8", offload=True), REPEATABLE),
    "batch_balance": (partial(Averaging, every="epoch", balance="batch"), {}),
    "step_balance": (partial(Averaging, every=4, balance="steps"), {}),
    "delta_fusion": (partial(synclab.MeanFusionStrategy, fusion="delta", codec="powersgd"), {}),
}
