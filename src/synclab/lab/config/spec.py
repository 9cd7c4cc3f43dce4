"""The validated description of one run."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from synclab.lab.cluster.description import Cluster, Wiring
from synclab.lab.cluster.disturbances import SpeedOverTime, seconds_for
from synclab.lab.config.schema import Count, Description
from synclab.lab.units import Duration

Timing = Literal["measured", "emulated", "predicted"]


def _has_target(component: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(component.get("_target_"), str):
        raise ValueError("Name the class with _target_.")
    return component


Component = Annotated[dict[str, Any], AfterValidator(_has_target)]


class StepTime(Description):
    """How long the forward and backward passes take on an emulated device."""

    fixed: Duration
    per_sample: Duration

    def seconds(self, samples: float, devices: list[SpeedOverTime], start: float) -> float:
        """For devices that share the samples perfectly."""
        return self.fixed + seconds_for(self.per_sample * samples, start + self.fixed, devices)


class Task(Description):
    name: str
    model: Component
    data: Component
    dataset: str | None = None
    metric: str
    higher_is_better: bool = True
    target: Annotated[float, Field(strict=True)]
    epochs: Count
    stop_at_target: bool = True
    snapshot_samples: Count
    step_time: StepTime | None = None

    def meets_target(self, value: float) -> bool:
        # Metrics are fp32, in which 4,350 of 5,000 falls just short of 0.87.
        slack = 1e-6 * abs(self.target)
        return value >= self.target - slack if self.higher_is_better else value <= self.target + slack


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


class RunSpec(Description):
    task: Task
    algorithm: Algorithm
    cluster: Cluster
    seed: Annotated[int, Field(ge=0, lt=2**32, strict=True)] = 0
    timing: Literal["auto", "measured", "emulated", "predicted"] = "auto"

    @property
    def used_task(self) -> Task:
        task, own = self.task, self.algorithm
        return task.model_copy(update={"model": task.model | own.model, "data": task.data | own.data})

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
    def folder_name(self) -> str:
        """Readable, and different as soon as a setting that affects the run differs."""
        settings = self.model_dump(exclude_defaults=True, exclude={"algorithm": {"python", "baseline"}})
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
