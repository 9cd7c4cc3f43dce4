"""Whether the host kept up with the cluster that it emulated. If it did not, the run is marked invalid.

*Lateness* is the share by which steps overran their emulated time. *Queueing* is the share of the run that a
thread for communication waited for a core.
"""

from dataclasses import dataclass
from itertools import pairwise

from synclab.lab.cluster.description import Cluster
from synclab.lab.runs.trace import Trace
from synclab.lab.units import format_bytes

MAX_LATENESS = 0.02
MAX_QUEUEING = 0.15
# Headers and acknowledgements, on large messages and for each small one.
MAX_OVERHEAD = 0.12
MAX_BYTES_PER_MESSAGE = 2048
_ADVICE = "Close other programs, emulate fewer devices, or raise task.step_time."


@dataclass(frozen=True)
class _Traffic:
    """One node's bytes over a whole run."""

    node: int
    sent: float
    """As the kernel counted them at the node's ports."""
    payload: float
    """As the algorithm accounts for them."""
    ports: int
    """How many ports the route used."""


def check_lateness(traces: list[Trace]) -> tuple[dict[str, float], str]:
    """The part of ``check`` that applies to an elastic run, whose traffic is not metered."""
    lateness = _lateness(traces)
    return {"lateness": lateness}, _about_lateness(lateness) if lateness > MAX_LATENESS else ""


def check(traces: list[Trace], cluster: Cluster, *, only_timed: bool = False) -> tuple[dict[str, float], str]:
    """The figures behind the verdict, and why the run is invalid: empty if it is valid.

    A run that is ``only_timed`` has a few steps and gives nothing but their length, so lateness counts as
    a share of that.
    """
    seconds = max(trace.closing.end for trace in traces if trace.closing is not None)
    lateness = _lateness(traces)
    if only_timed:
        lateness = max(trace.late_seconds for trace in traces) / seconds
    queueing = max(trace.queued_seconds for trace in traces) / seconds
    reasons = []
    if lateness > MAX_LATENESS:
        reasons.append(_about_lateness(lateness))
    elif queueing > MAX_QUEUEING:
        reasons.append(
            f"Communication queued for a core {queueing:.0%} of the time, and the limit is "
            f"{MAX_QUEUEING:.0%}. {_ADVICE}"
        )

    total_sent = 0.0
    total_payload = 0.0
    by_rank = {trace.rank: trace for trace in traces}
    workers = cluster.workers
    for node in range(cluster.nodes):
        ranks = [worker.rank for worker in workers if worker.node == node]
        if not by_rank.keys() >= set(ranks):
            # A lost rank took its counts with it.
            continue
        of_node = [by_rank[rank] for rank in ranks]
        steps = [step for trace in of_node for step in (*trace.steps, trace.closing) if step is not None]
        traffic = _Traffic(
            node=node,
            sent=max(of_node[0].port_bytes.values()),
            payload=sum(step.payload for step in steps),
            ports=of_node[0].ports,
        )
        total_sent += traffic.sent
        total_payload += traffic.payload
        if reason := _implausible_reason(traffic, traces, cluster, seconds):
            reasons.append(reason)
            break
    figures = {"lateness": lateness, "queueing": queueing}
    if total_payload:
        figures["port_bytes_over_payload"] = total_sent / total_payload
    return figures, " ".join(reasons)


def _implausible_reason(
    traffic: _Traffic, traces: list[Trace], cluster: Cluster, seconds: float
) -> str | None:
    """Why a node's bytes fit neither its algorithm nor its link in a run of ``seconds``, or None."""
    network = cluster.network
    node = traffic.node
    slack = MAX_BYTES_PER_MESSAGE * (max(trace.messages for trace in traces) + 4 * len(traces))
    # Ranks of one node also talk to each other, which no port sees.
    least = 0.98 * traffic.payload if max(cluster.devices) == 1 else 0.0
    most = traffic.payload * (1 + MAX_OVERHEAD) + slack
    if network.has_loss:
        # Lost packets are sent again, and while one is missing each of the others is acknowledged.
        loss = max(network.path(node, other).loss for other in range(cluster.nodes))
        most *= (1 + MAX_OVERHEAD) / (1 - loss) ** 2
    if network.topology == "bcube" and traffic.ports == 1:
        # A route that ignores the BCube has its traffic forwarded, by any node.
        most *= cluster.nodes
    if not least <= traffic.sent <= most:
        return (
            f"Node {node} sent {format_bytes(traffic.sent)}, but the algorithm accounts for "
            f"{format_bytes(traffic.payload)}: a hook did not run, or other traffic shared the link."
        )
    phases = pairwise([(0.0, 1.0), *traces[0].link_factors, (seconds, 1.0)])
    seconds_at_full_rate = sum(factor * (end - start) for (start, factor), (end, _) in phases)
    allowed = network.own_link(node).up / 8 * seconds_at_full_rate + (network.burst or 0)
    if traffic.sent > 1.05 * network.ports * allowed + slack:
        return f"Node {node} sent faster than its link allows."
    return None


def _lateness(traces: list[Trace]) -> float:
    return max(trace.late_seconds / max(trace.paced_seconds, 1e-9) for trace in traces)


def _about_lateness(lateness: float) -> str:
    return f"Steps ran {lateness:.1%} late, and the limit is {MAX_LATENESS:.0%}. {_ADVICE}"
