"""The validated description of one run."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from synclab.lab.cluster.description import Cluster, Wiring
from synclab.lab.cluster.disturbances import SpeedOverTime
from synclab.lab.config.schema import Description
from synclab.lab.config.task import Component, Task


class Algorithm(Description):
    """The content of an algorithm file."""

    name: str
    strategy: Component | None
    """The Lightning strategy. None trains on one device."""
    scope: Literal["cluster", "node", "device"] = "cluster"
    """What it trains on: the whole cluster, or only the fastest node or device."""
    wiring: Wiring | None = None
    """The ports and topology that it needs in place of the cluster's own."""
    baseline: bool = False
    timing_dependent: bool = False
    """Whether its updates depend on the speeds of the devices and links."""
    python: str | None = None
    """The line that selects it in a user's script, where that does not follow from ``strategy``."""
    model: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it
    """Replaces arguments of the task's model, such as its learning rate."""
    data: dict[str, Any] = {}  # noqa: RUF012
    """Replaces arguments of the task's data module, such as its batch size."""

    @field_validator("strategy")
    @classmethod
    def _name_parts_in_full(cls, strategy: Component | None) -> Component | None:
        return with_parts_in_full(strategy) if strategy else strategy


def with_parts_in_full(strategy: dict[str, Any]) -> dict[str, Any]:
    """The strategy with a codec or route such as ``my_codecs.Sign`` written out as a ``_target_``.

    The names of the built-in ones have no dot, and stay as they are.
    """
    named = {key: strategy.get(key) for key in ("codec", "route")}
    return strategy | {
        key: {"_target_": name} for key, name in named.items() if isinstance(name, str) and "." in name
    }


class RunSpec(Description):
    """All that decides a run: what trains, how it synchronises, on what, and how it is timed."""

    task: Task
    algorithm: Algorithm
    cluster: Cluster
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    timing: Literal["auto", "measured", "emulated", "predicted"] = "auto"

    @property
    def used_task(self) -> Task:
        """The task with the algorithm's changes to its model and data."""
        task = self.task
        own = self.algorithm
        model = task.model | (task.alone if own.scope == "device" else {}) | own.model
        return task.model_copy(update={"model": model, "data": task.data | own.data})

    @property
    def batch_size(self) -> int:
        """The batch size of one worker. It is known once the run is resolved."""
        stated = self.used_task.data.get("batch_size")
        measured = self.task.measured
        if measured is not None and "batch_size" not in self.algorithm.data:
            return measured.batch_size
        assert isinstance(stated, int)
        return stated

    @property
    def elastic(self) -> bool:
        return bool((self.algorithm.strategy or {}).get("elastic"))

    @property
    def own_data(self) -> bool:
        return bool((self.algorithm.strategy or {}).get("own_data"))

    @property
    def mismatch_of_data(self) -> str | None:
        """Why the algorithm cannot train on the data as the task deals it, or None."""
        partition = self.task.partition
        if self.own_data:
            return "It needs nodes with data of their own. Set task.partition." if partition is None else None
        has_pooled_data = self.algorithm.name == "ddp" or self.algorithm.scope == "device"
        if partition is None or not partition.is_unequal or has_pooled_data:
            return None
        return "The nodes hold unequal amounts of data, so set algorithm.strategy.own_data=true."

    @property
    def used_cluster(self) -> Cluster:
        """The cluster as the algorithm uses it: rewired, cut to its scope, or with a server node added."""
        cluster = self.cluster.rewired(self.algorithm.wiring).restricted(self.algorithm.scope)
        return cluster.with_node_in_front() if self._adds_a_node else cluster

    @property
    def _adds_a_node(self) -> bool:
        asked = (self.algorithm.strategy or {}).get("dedicated_node") == "auto"
        return asked and self.cluster.interaction_node == "dedicated" and self.cluster.launcher == "emulated"

    def speeds_over_time(self) -> list[SpeedOverTime]:
        """Each rank's speed over time. With one seed, a device is disturbed alike under every algorithm."""
        cluster = self.cluster
        server = [SpeedOverTime(1.0, [], None, "")] if self._adds_a_node else []
        return server + [
            SpeedOverTime(
                worker.speed,
                [slowdown for slowdown in cluster.slowdowns if slowdown.device == worker.rank],
                cluster.stalls,
                f"{self.seed} {worker.rank}",
            )
            for worker in cluster.fastest(self.algorithm.scope)
        ]

    def strategy_config(self, loopback: str | None = None) -> dict[str, Any] | None:
        """The strategy's config, with each ``auto`` filled in from the cluster.

        If ``loopback`` is given, it replaces every network interface.
        """

        def filled(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {inner: filled(inner, item) for inner, item in value.items()}
            if key == "dedicated_node" and value == "auto":
                return self.cluster.interaction_node == "dedicated"
            if key == "interfaces" and value == "auto":
                value = self.used_cluster.network.port_names
            return [loopback] * len(value) if key == "interfaces" and loopback else value

        config: dict[str, Any] | None = filled("strategy", self.algorithm.strategy)
        return config

    @property
    def settings(self) -> dict[str, Any]:
        """The settings that a sweep could have varied, under dotted keys."""
        labels = {
            "algorithm": {"name", "python", "baseline"},
            "task": {"name", "measured"},
            "cluster": {"name"},
        }
        given = flatten(self.model_dump(include=set(labels), exclude=labels))
        return {key: value for key, value in given.items() if value is not None}

    @property
    def folder_name(self) -> str:
        """The run's name: its task, cluster, algorithm and seed, and a hash of all that affects it."""
        without_effect = {"algorithm": {"python", "baseline"}, "task": {"measured"}}
        settings = self.model_dump(exclude_defaults=True, exclude=without_effect)
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:8]
        names = (self.task.name, self.cluster.name, self.algorithm.name)
        slugs = (re.sub(r"[^A-Za-z0-9_]+", "_", name)[:40] for name in names)
        return f"{'-'.join(slugs)}-seed{self.seed}-{digest}"


def flatten(nested: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        if isinstance(value, dict) and value:
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
