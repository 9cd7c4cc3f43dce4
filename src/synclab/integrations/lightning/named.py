"""A strategy for each algorithm, which takes that algorithm's arguments and those of ``DDPStrategy``.

These classes belong to neither Lightning package. ``synclab._pytorch_lightning`` and ``synclab.lightning``
each combine them with their own package's ``DDPStrategy``, and users get those.
"""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any, Unpack

from synclab import algorithms
from synclab.groups.preflight import parameters_of
from synclab.integrations.lightning.arguments import (
    AutoArguments,
    BackupWorkersArguments,
    BatchOrchestrationArguments,
    BMLArguments,
    DiLoCoArguments,
    GradientSyncArguments,
    MeanFusionArguments,
    ModelAveragingArguments,
    PartialAveragingArguments,
    SparseLoCoArguments,
)
from synclab.integrations.lightning.strategy import Adapter

if TYPE_CHECKING:
    from lightning.pytorch.strategies import DDPStrategy

    class AnyPackageStrategy(Adapter, DDPStrategy):  # type: ignore[misc]
        """To a type checker, a ``DDPStrategy`` of both packages, since either one's Trainer accepts it."""

else:
    AnyPackageStrategy = Adapter


class AutoStrategy(AnyPackageStrategy):
    """Chooses how to synchronise from the cluster's speeds. See ``synclab.algorithms.Auto``."""

    def __init__(self, **arguments: Unpack[AutoArguments]) -> None:
        _initialise(self, algorithms.Auto, arguments)


class GradientSyncStrategy(AnyPackageStrategy):
    """Averages gradients at every step. See ``synclab.algorithms.GradientSync``."""

    def __init__(self, **arguments: Unpack[GradientSyncArguments]) -> None:
        _initialise(self, algorithms.GradientSync, arguments)


class BMLStrategy(AnyPackageStrategy):
    """Averages gradients over a BCube network. See ``synclab.algorithms.BML``."""

    def __init__(self, **arguments: Unpack[BMLArguments]) -> None:
        _initialise(self, algorithms.BML, arguments)


class BatchOrchestrationStrategy(AnyPackageStrategy):
    """Sizes each rank's batch by its speed. See ``synclab.algorithms.BatchOrchestration``."""

    def __init__(self, **arguments: Unpack[BatchOrchestrationArguments]) -> None:
        _initialise(self, algorithms.BatchOrchestration, arguments)


class ModelAveragingStrategy(AnyPackageStrategy):
    """Averages the replicas every few steps. See ``synclab.algorithms.ModelAveraging``."""

    def __init__(self, **arguments: Unpack[ModelAveragingArguments]) -> None:
        _initialise(self, algorithms.ModelAveraging, arguments)


class LocalSGDStrategy(AnyPackageStrategy):
    """Trains with local SGD. See ``synclab.algorithms.LocalSGD``."""

    def __init__(self, **arguments: Unpack[ModelAveragingArguments]) -> None:
        _initialise(self, algorithms.LocalSGD, arguments)


class DiLoCoStrategy(AnyPackageStrategy):
    """Trains with DiLoCo. See ``synclab.algorithms.DiLoCo``."""

    def __init__(self, **arguments: Unpack[DiLoCoArguments]) -> None:
        _initialise(self, algorithms.DiLoCo, arguments)


class SparseLoCoStrategy(AnyPackageStrategy):
    """Trains with SparseLoCo. See ``synclab.algorithms.SparseLoCo``."""

    def __init__(self, **arguments: Unpack[SparseLoCoArguments]) -> None:
        _initialise(self, algorithms.SparseLoCo, arguments)


class PartialAveragingStrategy(AnyPackageStrategy):
    """Averages a part of the model at every step. See ``synclab.algorithms.PartialAveraging``."""

    def __init__(self, **arguments: Unpack[PartialAveragingArguments]) -> None:
        _initialise(self, algorithms.PartialAveraging, arguments)


class MeanFusionStrategy(AnyPackageStrategy):
    """Fuses the workers' models on a server. See ``synclab.algorithms.MeanFusion``."""

    def __init__(self, **arguments: Unpack[MeanFusionArguments]) -> None:
        _initialise(self, algorithms.MeanFusion, arguments)


class BackupWorkersStrategy(AnyPackageStrategy):
    """Steps without the slowest workers' gradients. See ``synclab.algorithms.BackupWorkers``."""

    def __init__(self, **arguments: Unpack[BackupWorkersArguments]) -> None:
        _initialise(self, algorithms.BackupWorkers, arguments)


def register(strategies: ModuleType, classes: Mapping[str, Any]) -> None:
    """Register the strategies with one Lightning package, and give each its algorithm's help.

    Args:
        strategies: The package's ``strategies`` module.
        classes: The strategies that derive from its ``DDPStrategy``, by class name.
    """
    # This package's Trainer then accepts the other package's strategies too. See ``packages.rebound``.
    strategies.DDPStrategy.register(Adapter)
    classes["SyncStrategy"].__doc__ = Adapter.__doc__
    self_parameter, *_, ddp_arguments = inspect.signature(Adapter.__init__).parameters.values()
    for name, algorithm in algorithms.BY_NAME.items():
        strategy = classes[f"{algorithm.__name__}Strategy"]
        strategy.__doc__ = f"{inspect.getdoc(algorithm)}\n\nOther arguments are passed on to ``DDPStrategy``."
        parameters = [self_parameter, *parameters_of(algorithm).values(), ddp_arguments]
        strategy.__init__.__signature__ = inspect.Signature(parameters)
        summary = strategy.__doc__.splitlines()[0]
        strategies.StrategyRegistry.register(name, strategy, description=summary, override=True)


def _initialise(
    strategy: Adapter, algorithm: type[algorithms.Algorithm], arguments: Mapping[str, Any]
) -> None:
    """Build the algorithm from its own arguments, and pass the others on to ``DDPStrategy``."""
    own_names = parameters_of(algorithm)
    own = {name: value for name, value in arguments.items() if name in own_names}
    others = {name: value for name, value in arguments.items() if name not in own_names}
    for name in others.keys() & parameters_of(algorithms.ModelAveraging).keys():
        problem = f"chooses {name} itself" if algorithm is algorithms.Auto else f"takes no {name}"
        raise TypeError(f"{type(strategy).__name__} {problem}. Its own arguments are {', '.join(own_names)}.")
    Adapter.__init__(strategy, algorithm(**own), **others)
