"""Reads from the environment where torchrun or srun has started this process on a real cluster.

Only one process on each node does any work. It forks that node's ranks.
"""

import os
from dataclasses import dataclass

from synclab.lab.cluster.description import Cluster
from synclab.lab.errors import UsageError


@dataclass(frozen=True)
class Placement:
    """This node's number, and the address and port of the rendezvous store on node 0."""

    node: int
    address: str
    port: int

    @classmethod
    def here(cls) -> "Placement":
        """This process's placement, from torchrun's environment variables."""
        try:
            node, address, port = (os.environ[name] for name in ("GROUP_RANK", "MASTER_ADDR", "MASTER_PORT"))
        except KeyError:
            raise UsageError("This command needs torchrun to start it on each host.") from None
        return cls(int(node), address, int(port))

    def export(self) -> None:
        """Set torchrun's environment variables to this placement, for the processes that this one starts."""
        os.environ.update(GROUP_RANK=str(self.node), MASTER_ADDR=self.address, MASTER_PORT=str(self.port))


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def under_srun() -> bool:
    # salloc's interactive shell has a step ID near 2³². Only lower ones are steps of srun.
    return int(os.environ.get("SLURM_STEP_ID", 2**32)) < 2**31


def is_spare() -> bool:
    """Whether this process has nothing to do: torchrun starts one per device, and only the first works."""
    return under_torchrun() and os.environ["LOCAL_RANK"] != "0"


def is_other_node() -> bool:
    """Whether torchrun started this process on another node than node 0, which keeps the records."""
    return under_torchrun() and Placement.here().node > 0


def check_layout(cluster: Cluster) -> None:
    """Raise unless torchrun started as many processes on this node as the cluster gives it devices."""
    node = Placement.here().node
    started = int(os.environ["LOCAL_WORLD_SIZE"])
    if cluster.devices[node : node + 1] != [started]:
        raise UsageError(
            f"torchrun started {started} ranks on node {node}, but the nodes of {cluster.name!r} have "
            f"{cluster.devices} devices. Match --node-rank and --nproc-per-node to them."
        )
