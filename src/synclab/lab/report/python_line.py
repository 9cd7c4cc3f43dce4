"""Writes the line of Python that selects a run's algorithm in a user's script, for reports and plans."""

import re
from typing import Any

from synclab.lab.config.spec import RunSpec, flatten
from synclab.lab.config.sweep import ARGUMENTS_FOR_ALL_STRATEGIES
from synclab.lab.report.records import in_short

# Splits a line before the parenthesis that closes its Trainer(...) call. A comment may follow the call.
_TRAINER = re.compile(r"(.*\bTrainer\(.*?)(\)\s*(?:#.*)?)", re.DOTALL)
# For each integration but Lightning: its line for stock DDP, and its line for one of our algorithms.
_LINES = {
    "hf": ("transformers.Trainer(model, arguments)", "synclab.hf.Trainer(model, arguments, algorithm={})"),
    "loop": ("model = DistributedDataParallel(model)", "sync = synclab.attach(model, optimizer, {})"),
}


def python_of(spec: RunSpec, tuned: dict[str, object] | None = None) -> str:
    """The ``Trainer(...)`` line for Lightning, which assumes that ``Trainer`` and ``synclab`` are imported.

    A line in the algorithm's config (its ``python`` key) is preferred to one built from its strategy. A
    comment lists what the line lacks: arguments such as ``find_unused_parameters``, the model arguments that
    the task changes on one device, such as ``lr``, and the ``tuned`` values, given under dotted keys.
    """
    strategy = spec.strategy_config()
    line = spec.algorithm.python
    if line is None or (_needed_by_model(strategy) and line == 'Trainer(strategy="ddp")'):
        line = _from_config(strategy)
    line = _with_devices(line, spec)
    alone = spec.task.alone if spec.algorithm.scope == "device" else {}
    changed = {f"task.model.{key}": value for key, value in alone.items()}
    for key, value in (tuned or {}).items():
        if not key.startswith("algorithm.strategy."):
            changed[key] = value
    unstated = {key: value for key, value in _needed_by_model(strategy).items() if key not in line}
    return _with_comment(line, changed | unstated)


def python_for(integration: str, spec: RunSpec) -> str | None:
    """The line for ``"lightning"``, ``"hf"`` (Hugging Face's Trainer) or ``"loop"`` (a hand-written loop).

    None if the run's strategy exists only for Lightning.
    """
    if integration == "lightning":
        return python_of(spec)
    strategy = spec.strategy_config() or {"_target_": "DDPStrategy"}
    target = strategy["_target_"]
    stock, with_algorithm = _LINES[integration]
    if target.endswith("DDPStrategy"):
        stock = _with_comment(stock, _needed_by_model(strategy))
        if spec.algorithm.scope == "cluster":
            return stock
        return f"{stock}  # on the fastest {spec.algorithm.scope}"
    if target == "synclab.SyncStrategy":
        return with_algorithm.format(_as_python(strategy["algorithm"]))
    if named := re.fullmatch(r"synclab\.(\w+)Strategy", target):
        return with_algorithm.format(_as_python(strategy | {"_target_": f"synclab.algorithms.{named[1]}"}))
    return None


def _needed_by_model(strategy: dict[str, Any] | None) -> dict[str, Any]:
    """The strategy's arguments without which the model would not train under any strategy."""
    return {
        key: value for key, value in (strategy or {}).items() if key in ARGUMENTS_FOR_ALL_STRATEGIES and value
    }


def _with_comment(line: str, settings: dict[str, Any]) -> str:
    return f"{line}  # with {in_short(settings)}" if settings else line


def _from_config(strategy: dict[str, Any] | None) -> str:
    """A ``Trainer(...)`` call with this strategy, after the imports of any classes of the user's own."""
    named = (str(value) for key, value in flatten(strategy or {}).items() if key.endswith("_target_"))
    modules = {name.rpartition(".")[0] for name in named if not name.startswith("synclab.")}
    imports = f"import {', '.join(sorted(modules))}; " if modules else ""
    return f"{imports}Trainer(strategy={_as_python(strategy or 'auto')})"


def _with_devices(line: str, spec: RunSpec) -> str:
    """Add the cluster's ``num_nodes`` and ``devices`` to the line's ``Trainer(...)``, unless it has them."""
    call = _TRAINER.fullmatch(line.strip())
    if call is None:
        return line
    cluster = spec.used_cluster
    counts = {"num_nodes": cluster.nodes} if cluster.nodes > 1 else {}
    # Nodes of unlike sizes each take all that they have, as Lightning does by default.
    if cluster.devices_per_node != "auto" and len(set(cluster.devices)) == 1:
        counts["devices"] = cluster.devices[0]
    added = [f"{key}={count}" for key, count in counts.items() if not re.search(rf"\b{key} ?=", call[1])]
    comma = ", " if added and not call[1].rstrip().endswith(("(", ",")) else ""
    return f"{call[1]}{comma}{', '.join(added)}{call[2]}"


def _as_python(value: object) -> str:
    """A config value as Python source. One with a ``_target_`` becomes a call of that class."""
    if isinstance(value, dict) and "_target_" in value:
        given = (
            f"{key}={_as_python(item)}"
            for key, item in value.items()
            if key != "_target_" and item is not None
        )
        return f"{value['_target_']}({', '.join(given)})"
    return repr(value)
