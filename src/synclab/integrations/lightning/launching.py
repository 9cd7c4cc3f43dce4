"""Numbers the ranks of nodes with different numbers of devices. Lightning assumes that nodes are equal."""

from __future__ import annotations

import os
import re
import warnings
from datetime import timedelta
from typing import TYPE_CHECKING

import torch.distributed as dist

from synclab._checks import is_a
from synclab.integrations.lightning.patches import accept_unequal_nodes

if TYPE_CHECKING:
    from pytorch_lightning.strategies import DDPStrategy


def adopt_launchers_counts(strategy: DDPStrategy) -> None:
    """Under torchrun or srun, set the strategy's nodes and devices to what the launcher has started."""
    environment = strategy.cluster_environment
    if is_a(environment, "TorchElasticEnvironment") and "LOCAL_WORLD_SIZE" in os.environ:
        nodes = int(os.environ.get("GROUP_WORLD_SIZE", strategy.num_nodes))
        launcher = "torchrun"
        processes = int(os.environ["LOCAL_WORLD_SIZE"])
    elif is_a(environment, "SLURMEnvironment") and len(set(slurm_tasks())) > 1:
        tasks = slurm_tasks()
        launcher = "srun"
        processes = tasks[strategy.node_rank]
        nodes = len(tasks)
    else:
        return
    found = f"{launcher} started {processes} ranks on a node with devices={strategy.num_processes}."
    if strategy.num_processes < processes:
        raise ValueError(f"{found} Set devices={processes} here, or devices='auto' for all of its GPUs.")
    if strategy.num_processes > processes and strategy.local_rank == 0:
        warnings.warn(f"{found} The other devices stay idle.", stacklevel=2)
    assert strategy.parallel_devices is not None
    strategy.parallel_devices = strategy.parallel_devices[:processes]
    strategy.num_nodes = nodes
    accept_unequal_nodes(environment)


def counts_its_own_ranks(strategy: DDPStrategy) -> bool:
    """Whether the job spans nodes under Lightning's own launcher, so that nothing has numbered its ranks."""
    own_launcher = is_a(strategy.cluster_environment, "LightningEnvironment")
    return own_launcher and strategy.num_nodes > 1 and not dist.is_torchelastic_launched()


def count_devices(strategy: DDPStrategy, timeout: timedelta) -> tuple[dist.Store, tuple[int, int]]:
    """Exchange the nodes' device counts. Returns the store, and the global rank and world size.

    The caller keeps the store alive until the process group has started on the same port.
    """
    environment = strategy.cluster_environment
    assert environment is not None
    node = strategy.node_rank
    where = (environment.main_address, environment.main_port)
    first = node == strategy.local_rank == 0
    store = dist.TCPStore(*where, is_master=first, timeout=timeout, wait_for_workers=False, multi_tenant=True)
    store.set(f"synclab/devices/{node}", str(strategy.num_processes))
    devices = [int(store.get(f"synclab/devices/{other}")) for other in range(strategy.num_nodes)]
    return store, (sum(devices[:node]) + strategy.local_rank, sum(devices))


def slurm_tasks() -> list[int]:
    """The number of SLURM tasks on each node. SLURM writes 2, 2, 2, 1 as ``2(x3),1``."""
    text = os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(tasks) for tasks, nodes in groups for _ in range(int(nodes or 1))]
