"""A link's slowness, R: the time of an fp32 ring all-reduce of the gradient, over the balanced step."""

from synclab.lab.cluster.description import Cluster
from synclab.lab.config.spec import RunSpec
from synclab.lab.config.task import Measured, Task
from synclab.lab.errors import UsageError


def ring_bits(parameters: int, nodes: int) -> float:
    """What each node sends in an all-reduce, without headers."""
    return 2 * (nodes - 1) / nodes * 32 * parameters


def balanced_step(task: Task, cluster: Cluster, batch_size: int) -> float:
    """Seconds, on undisturbed emulated devices that share the samples perfectly."""
    assert task.step_time is not None
    speeds = [worker.speed for worker in cluster.workers]
    batch = task.step_time.fixed + task.step_time.per_sample * batch_size * len(speeds) / sum(speeds)
    return task.batches_in_a_step * batch


def slowness_of(spec: RunSpec) -> float | None:
    """None without emulated links."""
    task, cluster = spec.task, spec.cluster
    if (
        cluster.launcher != "emulated"
        or cluster.nodes == 1
        or not (task.measured and task.measured.parameters)
    ):
        return None
    seconds = ring_bits(task.measured.parameters, cluster.nodes) / cluster.network.bandwidth
    step = balanced_step(task, cluster, task.measured.batch_size)
    return cluster.network.slowness or (seconds / step if step else None)


def with_links(spec: RunSpec, parameters: int) -> RunSpec:
    """With the bandwidth that its slowness asks for, and with what ``slowness_of`` needs."""
    task, cluster, slowness = spec.task, spec.cluster, spec.cluster.network.slowness
    if slowness is None and task.steps is None:
        return spec
    measured = task.measured or Measured(batch_size=task.data["batch_size"])
    task = task.model_copy(update={"measured": measured.model_copy(update={"parameters": parameters})})
    cluster = with_slowness(cluster, task, measured.batch_size, parameters)
    return spec.model_copy(update={"task": task, "cluster": cluster})


def with_slowness(cluster: Cluster, task: Task, batch_size: int, parameters: int) -> Cluster:
    if (slowness := cluster.network.slowness) is None or cluster.nodes == 1:
        return cluster
    if not parameters or not (step := balanced_step(task, cluster, batch_size)):
        raise UsageError(
            f"cluster.network.slowness needs a model that makes its layers in __init__, and a step_time "
            f"above 0. For {task.name!r}, give cluster.network.bandwidth."
        )
    return with_bandwidth(cluster, ring_bits(parameters, cluster.nodes) / (slowness * step))


def with_bandwidth(cluster: Cluster, bits_per_second: float) -> Cluster:
    """Rounded, since a run is named by it."""
    network = cluster.network.model_copy(update={"bandwidth": float(f"{bits_per_second:.4g}")})
    return cluster.model_copy(update={"network": network})
