"""``synclab launch``: runs a user's script on every device of an emulated cluster, as torchrun would."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO

from synclab.lab.cluster import counters, namespaces, network
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.nodes import Nodes
from synclab.lab.cluster.sites import Link
from synclab.lab.errors import UsageError, describe
from synclab.lab.isolation import how_it_ended

# No other process shares the nodes' networks, so the ports are always free.
MAIN_PORT = 29500
SERVICE_PORT = 29400
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_OFFLINE_VARIABLES = ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "TRANSFORMERS_OFFLINE")
_SERVICE_START_SECONDS = 120.0


def launch(cluster: Cluster, script: list[str]) -> int:
    """Run ``script`` on all ranks. Returns the first failing rank's exit code, or 0.

    This process leaves the host's network for good.
    """
    try:
        nodes = Nodes(cluster, _say)
    except Exception as error:
        reason = _no_emulation_reason() or describe(error)
        raise UsageError(f"This machine cannot emulate a cluster. {reason}") from None
    _say(f"Emulating {_without_speeds(cluster).in_words()}.")
    ignored = ", so the cluster's speeds, slowdowns and stalls are ignored" if _has_speeds(cluster) else ""
    _say(f"Every rank computes at this CPU's own speed{ignored}.")

    with coordinator(cluster) as shared:
        for number in _STOP_SIGNALS:
            # Under nohup, a hang-up must stay ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda received, _: nodes.stop_signals.append(received))
        began = time.monotonic()
        run_id = uuid.uuid4().hex
        ending = nodes.run(
            lambda worker: spawn(
                [sys.executable, "-u", *script], environment(cluster, worker, run_id) | shared
            ),
            cluster.faults_in_turn(),
            lambda: time.monotonic() - began,
        )
    if ending.rank is not None:
        _say(f"Rank {ending.rank} {how_it_ended(ending.code)}.")
    _print_traffic(nodes, time.monotonic() - began)
    return ending.code if ending.code >= 0 else 128 - ending.code


def spawn(
    command: list[str], variables: dict[str, str], output: IO[bytes] | None = None
) -> subprocess.Popen[bytes]:
    """Start a command that leads a process group of its own, and dies with this process."""
    return subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=True,
        preexec_fn=partial(namespaces.die_with, os.getpid()),
    )


@contextmanager
def coordinator(cluster: Cluster, output: IO[bytes] | None = None) -> Iterator[dict[str, str]]:
    """Run the cluster's coordinator, if it has one. Gives the variables that every rank needs."""
    shared = {"SYNCLAB_SECRET": os.environ.get("SYNCLAB_SECRET") or secrets.token_hex()}
    if not cluster.coordinator:
        yield shared
        return
    place = ["--bind", network.SWITCH_ADDRESS, "--port", str(SERVICE_PORT)]
    with service([sys.executable, "-m", "synclab.lab.cli", "coordinator", *place], shared, output):
        yield shared | {"SYNCLAB_COORDINATOR": f"{network.SWITCH_ADDRESS}:{SERVICE_PORT}"}


@contextmanager
def service(command: list[str], variables: dict[str, str], output: IO[bytes] | None = None) -> Iterator[None]:
    """Run a server on the switch for the length of the block, once it listens on ``SERVICE_PORT``."""
    network.give_switch_its_address()
    process = spawn(command, {"TORCH_CPP_LOG_LEVEL": "ERROR", **os.environ, **variables}, output)
    try:
        deadline = time.monotonic() + _SERVICE_START_SECONDS
        while not _service_is_listening():
            if process.poll() is not None or time.monotonic() > deadline:
                raise UsageError("The coordinator did not start. Its own output may say why.")
            time.sleep(0.05)
        yield
    finally:
        # Kill the whole group, so that the server's own children end too.
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _service_is_listening() -> bool:
    with suppress(OSError), socket.create_connection((network.SWITCH_ADDRESS, SERVICE_PORT), timeout=1):
        return True
    return False


def environment(cluster: Cluster, worker: Worker, run_id: str) -> dict[str, str]:
    """The environment of a worker's process: this one's, with the variables that torchrun would set."""
    size = len(cluster.workers)
    place = {
        **dict.fromkeys(("RANK", "ROLE_RANK"), worker.rank),
        **dict.fromkeys(("WORLD_SIZE", "ROLE_WORLD_SIZE"), size),
        **dict.fromkeys(("GROUP_RANK", "NODE_RANK"), worker.node),
        "GROUP_WORLD_SIZE": cluster.nodes,
        "LOCAL_RANK": worker.local_rank,
        "LOCAL_WORLD_SIZE": cluster.devices[worker.node],
        "MASTER_ADDR": network.node_address(0, cluster.nodes, cluster.network),
        "MASTER_PORT": MAIN_PORT,
        "TORCHELASTIC_RUN_ID": run_id,
        "TORCHELASTIC_RESTART_COUNT": 0,
        "TORCHELASTIC_MAX_RESTARTS": 0,
        "TORCHELASTIC_USE_AGENT_STORE": False,
        "GLOO_SOCKET_IFNAME": network.DATA_PORT,
        # NCCL would see one host, and bypass the emulated links.
        "CUDA_VISIBLE_DEVICES": "",
    }
    # The nodes have no names, about which PyTorch's store would warn for every connection.
    defaults = {"OMP_NUM_THREADS": "1", "TORCH_CPP_LOG_LEVEL": "ERROR"}
    # They reach no hub either, and Hugging Face's libraries would retry for minutes before using their cache.
    if not any(name in os.environ for name in _OFFLINE_VARIABLES):
        defaults |= dict.fromkeys(_OFFLINE_VARIABLES, "1")
    return {**defaults, **os.environ, **{name: str(value) for name, value in place.items()}}


def _print_traffic(nodes: Nodes, seconds: float) -> None:
    """Print the bytes that each port and uplink carried in a job of ``seconds``."""
    links = nodes.cluster.network

    def columns(sent: int, received: int, link: Link) -> tuple[str, str, str]:
        busy = 8 * max(sent / link.up, received / link.down) / seconds
        return f"{sent:,}", f"{received:,}", f"{busy:.0%}"

    rows = [("node", "port", "bytes sent", "bytes received", "link busy")]
    for node in range(nodes.cluster.nodes):
        with nodes.inside(node):
            traffic = counters.port_traffic()
        for port, (sent, received) in sorted(traffic.items()):
            rows.append((str(node), port, *columns(sent, received, links.own_link(node))))
    _say(f"Traffic in {seconds:.1f} s, start-up included, as the kernel counted it:")
    for row in rows:
        print("{:>4}  {:<4}  {:>15}  {:>15}  {:>9}".format(*row), file=sys.stderr)
    uplinks = network.uplink_bytes(links, nodes.switches)
    for site in links.sites:
        counts = columns(uplinks[site.label]["up"], uplinks[site.label]["down"], links.uplink(site))
        print("{:<10}  {:>15}  {:>15}  {:>9}  {}".format("uplink", *counts, site.label), file=sys.stderr)


def _has_speeds(cluster: Cluster) -> bool:
    return bool(set(cluster.speeds or ()) - {1} or cluster.slowdowns or cluster.stalls)


def _without_speeds(cluster: Cluster) -> Cluster:
    return cluster.model_copy(
        update={"speeds": None, "slowdowns": [], "stalls": None, "interaction_node": "shared"}
    )


def _no_emulation_reason() -> str | None:
    # Imported late, since it brings PyTorch.
    from synclab.lab.cluster.host import emulation_unavailable_reason

    return emulation_unavailable_reason()


def _say(text: str) -> None:
    print(f"synclab: {text}", file=sys.stderr, flush=True)
