"""Measures the first steps, and goes on with the algorithm that suits the cluster."""

import time
from dataclasses import asdict, replace

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn

from synclab import routes
from synclab._checks import require_switch
from synclab.algorithms.gradient_sync import GradientSync, sparse_layers
from synclab.algorithms.model_averaging import ModelAveraging
from synclab.balance.speeds import Reports
from synclab.core.algorithm import Algorithm, Replica, State
from synclab.core.shares import BatchBalance
from synclab.core.spec import Spec, Stats
from synclab.core.synchroniser import shards_optimizer
from synclab.planner import probe
from synclab.planner.choice import MARGIN, Choice, Constraints, choose
from synclab.planner.explanation import explain
from synclab.planner.setting import Setting

# Measuring ends at the first of these steps by which it has taken long enough, or else at the last.
_CHANCES, _ENOUGH_SECONDS = (3, 6, 12), 0.6
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_KEEPS_NORMS = "Unequal ones would change BatchNorm's statistics."


class Auto(Algorithm):
    """Trains as DDP for a few steps, measures devices and links, and switches to what suits them.

    It prints what it chose and why. The choice is kept in checkpoints, and made anew on another number
    of ranks.

    Args:
        lossy: Allow methods whose updates are not DDP's: compression, rounds, and unequal batches under
            BatchNorm. It takes the mildest one that the link allows.
    """

    state_name = "auto"

    def __init__(self, *, lossy: bool = False) -> None:
        require_switch("lossy", lossy)
        self.lossy, self._explanation = lossy, ""
        self._held: Algorithm = GradientSync()

    def spec(self) -> Spec:
        return replace(self._held.spec(), auto="lossy" if self.lossy else "exact")

    def stats(self) -> Stats:
        return replace(self._held.stats(), explanation=self._explanation)

    @property
    def syncs_gradients(self) -> bool:
        return self._held.syncs_gradients

    def attach(self, replica: Replica) -> None:
        super().attach(replica)
        self._native = replica.group.connect(routes.Native())
        self._balance = BatchBalance(replica.group, replica.module, optional=True)
        if replica.group.size > 1:
            replica.shares = self._balance
        if not self.lossy and any(isinstance(layer, _NORMS) for layer in replica.module.modules()):
            self._balance.cannot_cut(_KEEPS_NORMS)
        self._hold(GradientSync(route=self._native))

    def start(self) -> None:
        self._choice: Choice | None = None
        self._first_step = self.replica.step
        self._explanation, self._batches, self._steps, self._began = "", 0, 0, time.monotonic()
        self._balance.follows, self._balance.stopwatch.enabled = False, True
        self._hold(GradientSync(route=self._native))

    def average(self, bucket: dist.GradBucket) -> torch.futures.Future[Tensor]:
        return self._held.average(bucket)

    def after_batch(self, weight: int) -> None:
        self._batches += 1
        self._held.after_batch(weight)

    def after_step(self) -> None:
        self._held.after_step()
        self._steps += 1
        if self._choice is None and self._steps in _CHANCES and self.replica.group.size > 1:
            spent = max(self.replica.group.gather(time.monotonic() - self._began))
            if spent >= _ENOUGH_SECONDS or self._steps == _CHANCES[-1]:
                self._decide()

    def agree(self) -> dict[str, Tensor]:
        return self._held.agree()

    def finish(self) -> None:
        self._held.finish()

    def close(self) -> None:
        self._held.close()

    def shared_state(self) -> State:
        return {**self._held.shared_state(), "choice": self._choice and asdict(self._choice)}

    def local_state(self) -> State:
        return self._held.local_state()

    def obstacle_to_loading(self, shared: State) -> str | None:
        choice = Choice(**shared.get("choice") or {})
        usable = self.lossy or choice.method.exact
        return None if usable else f"goes on with {choice.python}, which needs lossy=True"

    def load_state(self, shared: State, local: State) -> None:
        if shared["choice"]:
            self._adopt(choice := Choice(**shared["choice"]))
            self._held.load_state(shared, local)
            self.replica.say(f"synclab goes on with {choice.python}, as in the checkpoint.")

    def measure(self) -> Setting:
        steps = self.replica.step - self._first_step
        sizes, seconds = self._balance.sizes, self._balance.speeds.shortest_lap() * self._batches / steps
        return probe.measure(self.replica, self._native, seconds, 64 if sizes is None else sizes.batch_size)

    def _decide(self) -> None:
        replica, balance, group = self.replica, self._balance, self.replica.group
        obstacle = balance.obstacle = next(filter(None, group.gather(balance.obstacle)), None)
        setting, sparse = self.measure(), bool(sparse_layers(replica.module))
        plain = any(isinstance(each, torch.optim.SGD | torch.optim.LBFGS) for each in replica.optimizers)
        cuttable = obstacle in (None, _KEEPS_NORMS)
        if_lossy = Constraints(True, cuttable, gradient_codecs=not sparse, adaptive_optimizer=not plain)
        if sparse or len(setting.devices) == 1 or group.chooses_its_own_route:
            if_lossy = replace(if_lossy, routes=("native",))
        allowed = replace(if_lossy, lossy=self.lossy and not shards_optimizer(replica), balance=not obstacle)
        # Unlike CPUs might round a close call differently.
        choice = group.broadcast(choose(setting, allowed))
        if choice.route != "native" and not self._is_really_faster(choice.route, setting):
            allowed, if_lossy = (replace(each, routes=("native",)) for each in (allowed, if_lossy))
            choice = group.broadcast(choose(setting, allowed))
        self._explanation = explain(choice, setting, allowed, if_lossy, obstacle)
        replica.say(self._explanation)
        if choice.every:
            self._held.finish()
        self._adopt(choice)
        if choice.balance and balance.sizes is not None and setting.caps is not None:
            balance.sizes.limit(setting.caps)
            reports = Reports(setting.slopes, setting.overheads, *np.zeros((5, group.size)))
            balance.sizes.consider(reports, balance.next_index)

    def _is_really_faster(self, name: str, setting: Setting) -> bool:
        """On a fast link the host's own work looks like latency, which no other route saves."""
        group, size = self.replica.group, (setting.layout.count, setting.bytes_per_second)
        gain = probe.speed_up(group.connect(routes.resolve(name)), self._native, group.device, *size)
        return bool(group.broadcast(gain > MARGIN))

    def _adopt(self, choice: Choice) -> None:
        self._choice, kind = choice, ModelAveraging if choice.every else GradientSync
        self._balance.follows = self._balance.stopwatch.enabled = choice.balance
        arguments: State = {"route": self._native, **choice.arguments}
        self._hold(kind(**arguments))

    def _hold(self, algorithm: Algorithm) -> None:
        """Between two steps, while the replicas agree."""
        self._held.close()
        self._held = algorithm
        algorithm.attach(self.replica)
        algorithm.start()
