"""A strategy for each algorithm, with that algorithm's arguments, in each Lightning package."""

import inspect
from typing import Any

from synclab import algorithms
from synclab.groups.preflight import parameters_of
from synclab.integrations.lightning.strategy import Adapter


def bind(strategies: Any, module: str) -> dict[str, type]:
    """The classes for one package's ``strategies`` module, which also gets to know their names."""
    # So this package's Trainer accepts those of the other too. They then become its own.
    strategies.DDPStrategy.register(Adapter)
    body = {"__module__": module, "__doc__": Adapter.__doc__}
    bound: dict[str, type] = {"SyncStrategy": type("SyncStrategy", (Adapter, strategies.DDPStrategy), body)}
    for name, algorithm in algorithms.BY_NAME.items():
        title = algorithm.__name__
        parent = bound.get(f"{algorithm.__bases__[0].__name__}Strategy", bound["SyncStrategy"])
        doc = f"{inspect.getdoc(algorithm)}\n\nOther arguments are passed on to ``DDPStrategy``."
        body = {"__module__": module, "__doc__": doc, "__init__": _constructor(algorithm)}
        kind = bound[f"{title}Strategy"] = type(f"{title}Strategy", (parent,), body)
        strategies.StrategyRegistry.register(name, kind, description=doc.splitlines()[0], override=True)
    return bound


def _constructor(algorithm: type) -> Any:
    own = parameters_of(algorithm)

    def __init__(self: Adapter, **arguments: Any) -> None:
        given = {name: arguments.pop(name) for name in own if name in arguments}
        for name in arguments.keys() & parameters_of(algorithms.ModelAveraging).keys():
            problem = f"chooses {name} itself" if algorithm is algorithms.Auto else f"takes no {name}"
            raise TypeError(f"{type(self).__name__} {problem}. Its own arguments are {', '.join(own)}.")
        Adapter.__init__(self, algorithm(**given), **arguments)

    first, *_, rest = inspect.signature(Adapter.__init__).parameters.values()
    __init__.__signature__ = inspect.Signature([first, *own.values(), rest])  # type: ignore[attr-defined]
    return __init__
