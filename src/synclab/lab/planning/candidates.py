"""Translates algorithm files into the ``Spec`` from which the planner predicts their costs."""

from dataclasses import dataclass, replace

from synclab.core.spec import Spec
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.components import build, spec_of
from synclab.lab.config.spec import Algorithm, RunSpec
from synclab.lab.config.sweep import Axes, expand
from synclab.lab.errors import UsageError
from synclab.planner.choice import Choice, Constraints, choose
from synclab.planner.prediction import predict
from synclab.planner.setting import Setting


@dataclass(frozen=True)
class Candidate:
    """An algorithm that a plan considers."""

    label: str
    spec: RunSpec
    stated: Spec | None
    """The strategy's description of itself, or None if it gives none."""

    @classmethod
    def of(cls, label: str, spec: RunSpec) -> "Candidate":
        where = f"algorithm.strategy ({Catalogue().file_name('algorithm', spec.algorithm.name)})"
        return cls(label, spec, spec_of(build(spec.strategy_config(), where)))

    @property
    def is_auto(self) -> bool:
        """Whether it is ``Auto``, which chooses its method by the setting."""
        return self.stated is not None and self.stated.auto is not None

    def adapted(self, setting: Setting) -> Setting:
        """``setting`` with this candidate's ``own_data``."""
        is_same = setting.own_data == self.spec.own_data
        return setting if is_same else replace(setting, own_data=self.spec.own_data)

    def choice(self, setting: Setting) -> Choice | None:
        """What ``Auto`` would choose in this setting, or None for any other algorithm."""
        if self.stated is None or self.stated.auto is None:
            return None
        may_balance = self.spec.task.partition is None or self.spec.own_data
        allowed = Constraints(self.stated.auto == "lossy", balance=may_balance)
        return choose(self.adapted(setting), allowed)

    def stand_in(self, setting: Setting) -> RunSpec | None:
        """A run for a pilot, which makes this candidate's updates whatever the timing.

        None if there is no such run, or if the updates are DDP's.
        """
        method = self.method(setting)
        algorithm = self.spec.algorithm
        if method is None or (method.exact and method.scope == "cluster"):
            return None
        if method.engine == "partial":
            step = predict(method, self.adapted(setting))
            strategy = {"_target_": "synclab.PartialAveragingStrategy", "every": round(step.every, 1)}
            strategy |= {"bits": step.bits, "accelerate": method.accelerate}
            if self.spec.own_data:
                strategy["own_data"] = True
            algorithm = Algorithm(name="partial_averaging", strategy=strategy)
        return None if algorithm.timing_dependent else self.spec.model_copy(update={"algorithm": algorithm})

    def method(self, setting: Setting) -> Spec | None:
        """The method that it would use in this setting, or None if its costs are not known."""
        if (choice := self.choice(setting)) is not None:
            return choice.method
        return None if self.stated is None else replace(self.stated, scope=self.spec.algorithm.scope)


def broken(names: list[str], axes: Axes) -> dict[str, str]:
    """The error of each named algorithm that cannot be built."""
    catalogue = Catalogue()
    found = {}
    shared = {key: values for key, values in axes.items() if not key.startswith("algorithm")}
    for name in names:
        try:
            for run in expand(catalogue, shared | {"algorithm": [name]}):
                Candidate.of(name, run.spec)
        except UsageError as error:
            found[name] = str(error)
    return found
