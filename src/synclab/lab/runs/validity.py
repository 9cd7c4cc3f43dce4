"""Whether the host kept up with the cluster that it emulated."""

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
    spans = pairwise([(0.0, 1.0), *traces[0].link_factors, (seconds, 1.0)])
    at_full_rate = sum(factor * (end - start) for (start, factor), (end, _) in spans)
    queueing = max(trace.queued_seconds for trace in traces) / seconds
    reasons = []
    if lateness > MAX_LATENESS:
        reasons.append(_about_lateness(lateness))
    elif queueing > MAX_QUEUEING:
        reasons.append(
            f"Communication queued for a core {queueing:.0%} of the time, and the limit is "
            f"{MAX_QUEUEING:.0%}. {_ADVICE}"
        )

    sent_in_all = payload_in_all = 0.0
    by_rank = {trace.rank: trace for trace in traces}
    workers = cluster.workers
    for node in range(cluster.nodes):
        ranks = [worker.rank for worker in workers if worker.node == node]
        if not by_rank.keys() >= set(ranks):
            # A lost rank took its counts with it.
            continue
        own = [by_rank[rank] for rank in ranks]
        steps = [step for trace in own for step in (*trace.steps, trace.closing) if step is not None]
        sent = max(own[0].port_bytes.values())
        payload = sum(step.payload for step in steps)
        sent_in_all = sent_in_all + sent
        payload_in_all = payload_in_all + payload
        slack = MAX_BYTES_PER_MESSAGE * (max(trace.messages for trace in traces) + 4 * len(traces))
        # Ranks of one node also talk to each other, which no port sees.
        least = 0.98 * payload if max(cluster.devices) == 1 else 0.0
        most = payload * (1 + MAX_OVERHEAD) + slack
        if cluster.network.has_loss:
            # Lost packets are sent again, and while one is missing each of the others is acknowledged.
            loss = max(cluster.network.path(node, other).loss for other in range(cluster.nodes))
            most *= (1 + MAX_OVERHEAD) / (1 - loss) ** 2
        if cluster.network.topology == "bcube" and own[0].ports == 1:
            # A route that ignores the BCube has its traffic forwarded, by any node.
            most *= cluster.nodes
        if not least <= sent <= most:
            reasons.append(
                f"Node {node} sent {format_bytes(sent)}, but the algorithm accounts for "
                f"{format_bytes(payload)}: a hook did not run, or other traffic shared the link."
            )
            break
        allowed = cluster.network.own_link(node).up / 8 * at_full_rate + (cluster.network.burst or 0)
        if sent > 1.05 * cluster.network.ports * allowed + slack:
            reasons.append(f"Node {node} sent faster than its link allows.")
            break
    figures = {"lateness": lateness, "queueing": queueing}
    if payload_in_all:
        figures["port_bytes_over_payload"] = sent_in_all / payload_in_all
    return figures, " ".join(reasons)


def _lateness(traces: list[Trace]) -> float:
    return max(trace.late_seconds / max(trace.paced_seconds, 1e-9) for trace in traces)


def _about_lateness(lateness: float) -> str:
    return f"Steps ran {lateness:.1%} late, and the limit is {MAX_LATENESS:.0%}. {_ADVICE}"
