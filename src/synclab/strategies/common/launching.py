"""Nodes that hold different numbers of devices. Lightning's own arithmetic assumes that they are equal."""

import os
import re
import warnings
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch.distributed as dist

from synclab._checks import is_a

if TYPE_CHECKING:
    from pytorch_lightning.strategies import DDPStrategy as StrategyBase
else:
    StrategyBase = object


class Launched(StrategyBase):
    """Under torchrun and srun, the launcher's count holds. Under Lightning's own, the nodes tell theirs."""

    _route_timeout: timedelta | None
    _place: tuple[int, int] | None = None
    """The global rank and the world size, where they had to be asked for."""

    @property
    def distributed_sampler_kwargs(self) -> dict[str, Any]:
        return {"num_replicas": self.world_size, "rank": self.global_rank}

    def set_world_ranks(self) -> None:
        environment = self.cluster_environment
        if is_a(environment, "TorchElasticEnvironment") and "LOCAL_WORLD_SIZE" in os.environ:
            nodes = int(os.environ.get("GROUP_WORLD_SIZE", self.num_nodes))
            self._adopt_launch("torchrun", int(os.environ["LOCAL_WORLD_SIZE"]), nodes)
        elif is_a(environment, "SLURMEnvironment") and len(set(tasks := slurm_tasks())) > 1:
            self._adopt_launch("srun", tasks[self.node_rank], len(tasks))
        super().set_world_ranks()
        if self._counts_its_own_ranks and dist.is_initialized():
            self._place = dist.get_rank(), dist.get_world_size()
        if environment is not None and self._place is not None:
            environment.set_global_rank(self._place[0])
            environment.set_world_size(self._place[1])

    def setup_distributed(self) -> None:
        store = None
        if self._counts_its_own_ranks and not dist.is_initialized():
            store = self._count_devices()
        super().setup_distributed()
        # Rank 0's store had to live until the process group's own had taken over its port.
        del store

    @property
    def _counts_its_own_ranks(self) -> bool:
        own_launcher = is_a(self.cluster_environment, "LightningEnvironment")
        return own_launcher and self.num_nodes > 1 and not dist.is_torchelastic_launched()

    def _adopt_launch(self, launcher: str, processes: int, nodes: int) -> None:
        assert self.cluster_environment is not None and self.parallel_devices is not None
        found = f"{launcher} started {processes} ranks on a node with devices={self.num_processes}."
        if self.num_processes < processes:
            raise ValueError(f"{found} Set devices={processes} here, or devices='auto' for all of its GPUs.")
        if self.num_processes > processes and self.local_rank == 0:
            warnings.warn(f"{found} The other devices stay idle.", stacklevel=2)
        self.parallel_devices, self.num_nodes = self.parallel_devices[:processes], nodes
        self.cluster_environment.validate_settings = _accept  # type: ignore[method-assign]

    def _count_devices(self) -> dist.Store:
        assert self.cluster_environment is not None
        store = dist.TCPStore(
            self.cluster_environment.main_address,
            self.cluster_environment.main_port,
            is_master=self.node_rank == self.local_rank == 0,
            timeout=self._route_timeout or dist.default_pg_timeout,
            wait_for_workers=False,
            multi_tenant=True,
        )
        store.set(f"synclab/devices/{self.node_rank}", str(self.num_processes))
        devices = [int(store.get(f"synclab/devices/{node}")) for node in range(self.num_nodes)]
        self._place = sum(devices[: self.node_rank]) + self.local_rank, sum(devices)
        return store


def _accept(*_: Any, **__: Any) -> None:
    pass


def slurm_tasks() -> list[int]:
    """The tasks on each node. SLURM writes 2, 2, 2, 1 as ``2(x3),1``."""
    text = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
