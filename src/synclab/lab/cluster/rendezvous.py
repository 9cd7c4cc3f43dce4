"""The rendezvous of a real cluster's nodes, through a ``TCPStore`` on node 0.

The launcher and the doctor use it to check that all hosts planned the same runs, to start a job together, and
to bring each rank's outcome to node 0.
"""

import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from importlib.metadata import version
from typing import Any

import torch.distributed as dist

from synclab._source import identity, without_origin
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.outcomes import encoded
from synclab.lab.cluster.placement import Placement, check_layout
from synclab.lab.errors import UsageError
from synclab.net.address import own_address

LIBRARIES = ("synclab", "torch", "pytorch-lightning")
POLL_SECONDS = 0.2
ARRIVAL_SECONDS = 300.0
SILENCE_SECONDS = 60.0
# The store refuses values over 8 MB.
_PIECE_BYTES = 4_000_000


@contextmanager
def hosting() -> Iterator[None]:
    """Serve the store for the length of the block, if this is node 0 and torchrun does not serve it."""
    place = Placement.here()
    server = None
    if place.node == 0 and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") != "True":
        server = dist.TCPStore(place.address, place.port, is_master=True, wait_for_workers=False)
    try:
        yield
    finally:
        del server


class RendezvousClient:
    """A client of the store, whose keys are prefixed with a job's ``name``. It waits up to ``seconds``."""

    def __init__(self, name: str, seconds: float = ARRIVAL_SECONDS) -> None:
        place = Placement.here()
        self.node = place.node
        self._first_host = place.address
        self._seconds = seconds
        _await_listener(place, seconds)
        client = dist.TCPStore(place.address, place.port, timeout=timedelta(seconds=seconds))
        restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        self.store = dist.PrefixStore(f"synclab/{restarts}/{name}", client)

    def post(self, key: str, content: bytes = b"") -> None:
        """Store ``content`` under ``key``. The key itself is set last, so readers never see a part."""
        starts = range(0, len(content), _PIECE_BYTES)
        for index, start in enumerate(starts):
            self.store.set(f"{key}/{index}", content[start : start + _PIECE_BYTES])  # type: ignore[arg-type]
        self.store.set(key, str(len(starts)))

    def has(self, key: str) -> bool:
        return self.store.check([key])

    def read(self, key: str) -> bytes:
        """Wait for ``key``, and return what was posted under it."""
        return b"".join(self.store.get(f"{key}/{index}") for index in range(int(self.store.get(key))))

    def exchange(self, topic: str, value: object, nodes: int) -> list[Any]:
        """All-gather a value that JSON can hold. Returns every node's, in the order of the nodes."""
        self.post(f"{topic}/node{self.node}", json.dumps(value).encode())
        deadline = time.monotonic() + self._seconds
        while missing := [node for node in range(nodes) if not self.has(f"{topic}/node{node}")]:
            if time.monotonic() > deadline:
                raise UsageError(
                    f"Node {', '.join(map(str, missing))} did not answer within {self._seconds:g} s. "
                    "Its own output may say why."
                )
            time.sleep(POLL_SECONDS / 10)
        return [json.loads(self.read(f"{topic}/node{node}")) for node in range(nodes)]

    def address(self, nodes: int) -> str:
        """This node's IP address on the route to the others. Its host name often resolves to loopback."""
        towards = self._first_host
        if self.node > 0:
            self.post(f"address{self.node}", own_address(towards).encode())
        elif nodes > 1:
            towards = self.read("address1").decode()
        return own_address(towards)

    def outcomes(self, cluster: Cluster, deliver: Callable[[int, bytes], None]) -> None:
        """On node 0: call ``deliver(rank, outcome)`` for each remote rank. A silent node's ranks fail."""
        pending = {worker.rank: worker.node for worker in cluster.workers if worker.node > 0}
        heard = dict.fromkeys(pending.values(), (0, time.monotonic()))
        while pending:
            for node, (beats, _) in heard.items():
                if (count := self.store.add(f"beats{node}", 0)) > beats:
                    heard[node] = count, time.monotonic()
            for rank, node in list(pending.items()):
                beats, last = heard[node]
                if self.has(f"rank{rank}"):
                    deliver(rank, self.read(f"rank{rank}"))
                # A node that has not come yet may be loading its data. The ranks' time-out covers that.
                elif beats and time.monotonic() - last > SILENCE_SECONDS:
                    deliver(rank, encoded((False, f"was lost: node {node} stopped responding")))
                else:
                    continue
                del pending[rank]
            time.sleep(POLL_SECONDS)

    def begins(self) -> bool:
        """Wait until node 0 starts this job (True) or cancels it (False). There is no time limit.

        Node 0 may be busy with a long run that does not involve this node.
        """
        if self.node == 0:
            self.post("begun")
        while not self.has("begun") and not self.has("over"):
            time.sleep(POLL_SECONDS)
        return not self.has("over")

    def beat(self) -> None:
        """Send this node's heartbeat, which ``outcomes`` watches."""
        self.store.add(f"beats{self.node}", 1)


def library_versions() -> dict[str, str]:
    """The versions installed on this host. synclab's identifies its source, as commits may share one."""
    return {name: version(name) for name in LIBRARIES} | {"synclab": identity()}


def releases_in(versions: dict[str, str]) -> tuple[str, ...]:
    """The parts of the versions that all hosts must share. PyTorch's build, after the +, may differ."""
    return tuple(without_origin(versions[name]).partition("+")[0] for name in LIBRARIES)


def in_words(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {number}" for name, number in versions.items())


def agree_on_runs(clusters: list[Cluster], runs: list[str]) -> None:
    """Raise unless all hosts have the same library versions and have planned the same runs.

    Hosts share no disk, and with different settings each would wait for a run that no other starts.
    """
    for cluster in clusters:
        check_layout(cluster)
    own = {"runs": runs, "versions": library_versions()}
    first, *others = RendezvousClient("plan").exchange("plan", own, clusters[0].nodes)
    for node, other in enumerate(others, start=1):
        if releases_in(other["versions"]) != releases_in(first["versions"]):
            here = in_words(first["versions"])
            there = in_words(other["versions"])
            raise UsageError(f"Node 0 has {here}, but node {node} has {there}. Install the same.")
        if other["runs"] != first["runs"]:
            raise UsageError(
                f"Nodes 0 and {node} have planned different runs. Give every host the same command and the "
                "same conf/ folder. If only some hosts have GPUs, set the cluster's accelerator."
            )


def cancel_run(name: str) -> None:
    """Release the nodes that wait for this run, however early it failed."""
    RendezvousClient(name).post("over")


def _await_listener(place: Placement, seconds: float) -> None:
    """Wait until node 0's store accepts connections. PyTorch would retry too, with pages of warnings."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection((place.address, place.port), timeout=seconds):
            return
        time.sleep(POLL_SECONDS)
    raise UsageError(
        f"Node 0 did not answer at {place.address}:{place.port} within {seconds:g} s. Check that this name "
        "leads there from every host, and that no firewall stands between them."
    )
