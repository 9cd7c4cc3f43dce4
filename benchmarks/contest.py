"""Runs one contender of a churn benchmark on an emulated cluster."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from synclab.lab.cluster import network, scripts
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.faults import Fault
from synclab.lab.cluster.nodes import Ending, Nodes
from synclab.lab.runs.diary import TrainingClock

SERVICE = f"{network.SWITCH_ADDRESS}:{scripts.SERVICE_PORT}"


def run_nodes(
    cluster: Cluster,
    server: list[str] | None,
    command: list[str],
    faults: Iterator[Fault],
    folder: Path,
    limit: int,
) -> tuple[Ending, list[Fault], float | None]:
    """How it ended, the faults that were carried out, and when all nodes had begun.

    The calling process leaves the host's network. Without a ``server``, synclab's coordinator runs. Each node
    runs ``command`` with the ``folder`` as its argument, and all are stopped after ``limit`` seconds.
    """
    nodes = Nodes(cluster, lambda text: print(f"  {text}", flush=True))
    clock = TrainingClock(folder, cluster.nodes)
    signal.signal(signal.SIGALRM, lambda *_: nodes.stop_signals.append(signal.SIGTERM))
    signal.alarm(limit)
    with (
        (folder / "output.log").open("ab") as log,
        scripts.service(server, {}, log) if server else nullcontext(),
        nullcontext({}) if server else scripts.coordinator(cluster, log) as shared,
    ):

        def start(worker: Worker) -> subprocess.Popen:
            address = network.node_address(worker.node, cluster.nodes, cluster.network)
            variables = scripts.environment(cluster, worker, "churn") | shared
            variables |= {"CHURN_NODE": str(worker.node), "CHURN_ADDRESS": address, "CHURN_SERVICE": SERVICE}
            # In a shared store, torchrun's workers would read the addresses of the attempt before.
            variables |= {"TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1", "RUST_LOG": "warn"}
            words = [word.replace("=ADDRESS", f"={address}") for word in command]
            return scripts.spawn([*words, str(folder)], variables, log)

        ending = nodes.run(start, faults, clock)
    return ending, nodes.faults, clock.zero
