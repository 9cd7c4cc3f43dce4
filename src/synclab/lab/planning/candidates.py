"""The algorithms of the catalogue, in the planner's terms."""

import math
from dataclasses import dataclass, replace
from typing import Any

from synclab.codecs import PowerSGD
from synclab.lab.config.components import build
from synclab.lab.config.spec import RunSpec
from synclab.lab.runs.baselines import TorchPostLocalSGD, TorchPowerSGD
from synclab.planner.choice import Choice, Freedom, choose
from synclab.planner.setting import Method, Setting
from synclab.strategies.auto import Auto
from synclab.strategies.gradient.engine import GradientSync
from synclab.strategies.gradient.orchestration import BatchOrchestration
from synclab.strategies.rounds.engine import ModelAveraging
from synclab.strategies.served.backup_workers import BackupWorkers
from synclab.strategies.served.mean_fusion import MeanFusion


@dataclass(frozen=True)
class Candidate:
    label: str
    spec: RunSpec
    strategy: Any

    @classmethod
    def of(cls, label: str, spec: RunSpec) -> "Candidate":
        return cls(label, spec, build(spec.strategy_config(), "algorithm.strategy"))

    def choice(self, setting: Setting) -> Choice | None:
        if not isinstance(self.strategy, Auto):
            return None
        freedom = Freedom(self.strategy._lossy, balance=self.spec.task.partition is None)
        return choose(setting, replace(freedom, routes=("native",)) if setting.on_gpus else freedom)

    def method(self, setting: Setting) -> Method | None:
        """None for a strategy whose costs nobody has stated."""
        strategy, scope = self.strategy, self.spec.algorithm.scope
        if strategy is None or type(strategy).__name__ == "DDPStrategy":
            return Method(scope=scope)
        if isinstance(strategy, TorchPowerSGD):
            return Method(scope=scope, codec=PowerSGD(rank=strategy.rank))
        if isinstance(strategy, TorchPostLocalSGD):
            return Method("round", scope, every=strategy._every)
        if (choice := self.choice(setting)) is not None:
            return choice.method
        if isinstance(strategy, MeanFusion):
            every, momentum = 1 / strategy._sample_rate, strategy._fusion_name == "delta"
            return Method("fusion", scope, codec=strategy._codec, every=every, momentum=momentum)
        if isinstance(strategy, BackupWorkers):
            return Method("backup", scope, backups=strategy._backups)
        if isinstance(strategy, ModelAveraging):
            every = math.inf if isinstance(strategy._every, str) else strategy._every
            rule = strategy._balance, every, strategy._overlap, strategy._outer_momentum > 0
            return Method("round", scope, strategy._route, strategy._codec, *rule)  # type: ignore[arg-type]
        if isinstance(strategy, GradientSync):
            balanced = isinstance(strategy, BatchOrchestration)
            return Method("gradient", scope, strategy._route, strategy._codec, "batch" if balanced else None)
        return None
