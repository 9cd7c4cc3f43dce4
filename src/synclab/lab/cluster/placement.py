"""Where torchrun or srun has put this process. One process a node does the work, and forks its ranks."""

import os
from dataclasses import dataclass

from synclab.lab.cluster.description import Cluster
from synclab.lab.errors import UsageError


@dataclass(frozen=True)
class Placement:
    node: int
    address: str
    port: int
    """Of the store on node 0, through which the nodes meet."""

    @classmethod
    def here(cls) -> "Placement":
        try:
            node, address, port = (os.environ[name] for name in ("GROUP_RANK", "MASTER_ADDR", "MASTER_PORT"))
        except KeyError:
            raise UsageError("This command needs torchrun to start it on each host.") from None
        return cls(int(node), address, int(port))

    def export(self) -> None:
        """In torchrun's terms, for the processes that this one starts."""
        os.environ.update(GROUP_RANK=str(self.node), MASTER_ADDR=self.address, MASTER_PORT=str(self.port))


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def under_srun() -> bool:
    # salloc's shell may be a step too, with a number from the reserved top of the range.
    return int(os.environ.get("SLURM_STEP_ID", 2**32)) < 2**31


def is_spare() -> bool:
    """torchrun starts a process for each device. All but a node's first have nothing to do."""
    return under_torchrun() and os.environ["LOCAL_RANK"] != "0"


def check_layout(cluster: Cluster) -> None:
    node = Placement.here().node
    started = int(os.environ["LOCAL_WORLD_SIZE"])
    if cluster.devices[node : node + 1] != [started]:
        raise UsageError(
            f"torchrun started {started} ranks on node {node}, but the nodes of {cluster.name!r} have "
            f"{cluster.devices} devices. Match --node-rank and --nproc-per-node to them."
        )
