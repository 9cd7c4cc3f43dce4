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
    name: str
    strategy: Component | None
    scope: Literal["cluster", "node", "device"] = "cluster"
    wiring: Wiring | None = None
    baseline: bool = False
    timing_dependent: bool = False
    python: str | None = None
    model: dict[str, Any] = {}  # noqa: RUF012 - pydantic copies it
    data: dict[str, Any] = {}  # noqa: RUF012
    """These two replace arguments of the task's, as online mode does its batch size and learning rate."""

    @field_validator("strategy")
    @classmethod
    def _name_parts_in_full(cls, strategy: Component | None) -> Component | None:
        return strategy and with_parts_in_full(strategy)


def with_parts_in_full(strategy: dict[str, Any]) -> dict[str, Any]:
    """``codec: my_codecs.Sign`` names a class, as ``model:`` does. Our own parts' names have no dot."""
    named = {key: strategy.get(key) for key in ("codec", "route")}
    return strategy | {
        key: {"_target_": name} for key, name in named.items() if isinstance(name, str) and "." in name
    }


class RunSpec(Description):
    task: Task
    algorithm: Algorithm
    cluster: Cluster
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    timing: Literal["auto", "measured", "emulated", "predicted"] = "auto"

    @property
    def used_task(self) -> Task:
        task = self.task
        own = self.algorithm
        model = task.model | (task.alone if own.scope == "device" else {}) | own.model
        return task.model_copy(update={"model": model, "data": task.data | own.data})

    @property
    def batch_size(self) -> int:
        """For each worker. Known once the run is resolved."""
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
        cluster = self.cluster.rewired(self.algorithm.wiring).restricted(self.algorithm.scope)
        return cluster.with_node_in_front() if self._adds_a_node else cluster

    @property
    def _adds_a_node(self) -> bool:
        asked = (self.algorithm.strategy or {}).get("dedicated_node") == "auto"
        return asked and self.cluster.interaction_node == "dedicated" and self.cluster.launcher == "emulated"

    def speeds_over_time(self) -> list[SpeedOverTime]:
        """For each rank. With one seed, a device is disturbed alike under every algorithm."""
        cluster = self.cluster
        return [SpeedOverTime(1.0, [], None, "")] * self._adds_a_node + [
            SpeedOverTime(
                worker.speed,
                [slowdown for slowdown in cluster.slowdowns if slowdown.device == worker.rank],
                cluster.stalls,
                f"{self.seed} {worker.rank}",
            )
            for worker in cluster.fastest(self.algorithm.scope)
        ]

    def strategy_config(self, loopback: str | None = None) -> dict[str, Any] | None:
        """With each ``auto`` taken from the cluster, and with every interface as ``loopback`` if given."""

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
        """Under dotted keys, those that a sweep could have varied."""
        labels = {
            "algorithm": {"name", "python", "baseline"},
            "task": {"name", "measured"},
            "cluster": {"name"},
        }
        given = flatten(self.model_dump(include=set(labels), exclude=labels))
        return {key: value for key, value in given.items() if value is not None}

    @property
    def folder_name(self) -> str:
        """Readable, and different as soon as a setting that affects the run differs."""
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
