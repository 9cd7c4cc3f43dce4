"""Converts between a link's bandwidth and its slowness, either of which a cluster file may state.

The slowness R is the time of an fp32 ring all-reduce of the gradient, over the time of a balanced step:
one in which batches are sized by speed, and nothing is sent.
"""

from typing import TypeVar

from synclab.lab.cluster.description import Cluster, Network
from synclab.lab.cluster.sites import Site
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Measured, Task
from synclab.lab.errors import UsageError

_Linked = TypeVar("_Linked", Network, Site)


def ring_bits(parameters: int, nodes: int) -> float:
    """The bits that each node sends in an fp32 ring all-reduce, without headers."""
    return 2 * (nodes - 1) / nodes * 32 * parameters


def balanced_step(task: Task, cluster: Cluster, batch_size: int) -> float:
    """Seconds for a step on undisturbed emulated devices that share the samples perfectly."""
    assert task.step_time is not None
    speeds = [worker.speed for worker in cluster.workers]
    batch = task.step_time.fixed + task.step_time.per_sample * batch_size * len(speeds) / sum(speeds)
    return task.batches_in_a_step * batch


def slowness_of(spec: RunSpec) -> float | None:
    """The R of the run's slowest link, or None without emulated links."""
    task = spec.task
    cluster = spec.cluster
    if (
        cluster.launcher != "emulated"
        or cluster.nodes == 1
        or not (task.measured and task.measured.parameters)
    ):
        return None
    network = cluster.network
    # A stated slowness is exact, and the bandwidth that follows from it is rounded.
    stated = {site.bandwidth: site.slowness for site in network.sites} | {network.bandwidth: network.slowness}
    rate = network.lowest_rate(cluster.nodes)
    seconds = ring_bits(task.measured.parameters, cluster.nodes) / rate
    step = balanced_step(task, cluster, task.measured.batch_size)
    return stated.get(rate) or (seconds / step if step else None)


def with_links(spec: RunSpec, parameters: int) -> RunSpec:
    """The run with the bandwidths that its slowness asks for, and its model's size for ``slowness_of``."""
    task = spec.task
    cluster = spec.cluster
    if not cluster.network.has_slowness and task.steps is None:
        return spec
    measured = task.measured or Measured(batch_size=task.data["batch_size"])
    task = task.model_copy(update={"measured": measured.model_copy(update={"parameters": parameters})})
    cluster = with_slowness(cluster, task, measured.batch_size, parameters)
    return spec.model_copy(update={"task": task, "cluster": cluster})


def with_slowness(cluster: Cluster, task: Task, batch_size: int, parameters: int) -> Cluster:
    """The cluster with the bandwidths that the slowness of its network and of its sites asks for."""
    network = cluster.network
    if not network.has_slowness or cluster.nodes == 1:
        return cluster
    step = balanced_step(task, cluster, batch_size) if parameters else 0.0
    if not step:
        raise UsageError(
            f"cluster.network.slowness needs a model that makes its layers in __init__, and a step_time "
            f"above 0. For {task.name!r}, give cluster.network.bandwidth."
        )
    bits = ring_bits(parameters, cluster.nodes)

    def settled(link: _Linked) -> _Linked:
        if link.slowness is None:
            return link
        return link.model_copy(update={"bandwidth": _rounded(bits / (link.slowness * step))})

    network = settled(network).model_copy(update={"sites": [settled(site) for site in network.sites]})
    return cluster.model_copy(update={"network": network})


def with_bandwidth(cluster: Cluster, bits_per_second: float) -> Cluster:
    """The cluster with that bandwidth, and with the rates of its sites changed in proportion."""
    factor = bits_per_second / cluster.network.bandwidth
    sites = []
    for site in cluster.network.sites:
        rates = {"bandwidth": site.bandwidth, "up": site.up, "down": site.down}
        scaled = {key: _rounded(factor * rate) for key, rate in rates.items() if rate is not None}
        sites.append(site.model_copy(update=scaled))
    network = cluster.network.model_copy(update={"bandwidth": _rounded(bits_per_second), "sites": sites})
    return cluster.model_copy(update={"network": network})


def _rounded(bits_per_second: float) -> float:
    """A rate to four digits, so that rounding noise does not change a run's name."""
    return float(f"{bits_per_second:.4g}")
