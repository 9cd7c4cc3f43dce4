"""Tries every algorithm through every door, on every kind of group, and holds the manual's table to that."""

import os
import re
import warnings
from functools import partial
from itertools import product

import pytest
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

import synclab.hf
from synclab import algorithms
from synclab.groups.elastic.coordinator import Coordinator
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.environment import RankEnvironment
from synclab.lab.cluster.network import DATA_PORT, node_address
from synclab.lab.cluster.rank_context import LOOPBACK
from synclab.lab.runs.fitting import QUIET
from tests.core.test_sharded import whole
from tests.docs.manual import text_of
from tests.elastic import jobs, lives
from tests.elastic.jobs import SECRET
from tests.integrations.doors import quietly, training_arguments
from tests.support import assert_same_bits, on_ranks

ROWS = {
    "`Auto`": algorithms.Auto,
    "`Auto(lossy=True)`": partial(algorithms.Auto, lossy=True),
    "`GradientSync`": algorithms.GradientSync,
    "`BML`": partial(algorithms.BML, interfaces=[DATA_PORT]),
    "`BatchOrchestration`": partial(algorithms.BatchOrchestration, reduction="mean"),
    "`PartialAveraging`": algorithms.PartialAveraging,
    "`ModelAveraging`, `LocalSGD`, `DiLoCo`": partial(algorithms.DiLoCo, every=2),
    "with `overlap` and `offload`": partial(algorithms.ModelAveraging, every=2, overlap=True, offload=True),
    'with `balance="batch"`': partial(algorithms.ModelAveraging, every=2, balance="batch"),
    'with `balance="steps"`': partial(algorithms.ModelAveraging, every=2, balance="steps"),
    "`SparseLoCo`": partial(algorithms.SparseLoCo, every=2),
    "`MeanFusion`": algorithms.MeanFusion,
    "`BackupWorkers`": algorithms.BackupWorkers,
}
COLUMNS = (
    "fixed",
    "elastic",
    "sharded",
    "elastic and sharded",
    "own data",
    "own data, elastic",
    "own data, sharded",
)
ELASTIC_DOORS = {"a loop": "loop", "Lightning": "lightning", "Hugging Face": "hf"}
DATA = [{"inputs": row} for row in torch.randn(32, 4, generator=torch.Generator().manual_seed(0))]


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = nn.Linear(4, 4)

    def forward(self, inputs):
        return {"loss": self.layer(inputs).square().mean()}


def in_a_loop(context, net, algorithm):
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    sync = synclab.attach(net, optimizer, algorithm)
    for batch in sync.shard(DataLoader(DATA, 2)):
        sync.model(**batch)["loss"].backward()
        optimizer.step()
        optimizer.zero_grad()
    sync.finish()


def in_lightning(context, net, algorithm):
    class Module(LightningModule):
        def training_step(self, batch):
            return net(**batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(net.parameters(), 0.1)

    module = Module()
    module.net = net
    where = {"accelerator": "cpu", "devices": 2, "num_nodes": 2, "plugins": [RankEnvironment(context)]}
    trainer = Trainer(strategy=synclab.SyncStrategy(algorithm), max_epochs=1, **where, **QUIET)
    trainer.fit(module, DataLoader(DATA, 2))


def in_hugging_face(context, net, algorithm):
    arguments = training_arguments(context, per_device_train_batch_size=2, num_train_epochs=1)
    os.environ.update(LOCAL_RANK=str(context.worker.local_rank), LOCAL_WORLD_SIZE="2")
    optimizers = torch.optim.SGD(net.parameters(), 0.1), None
    trainer = synclab.hf.Trainer(
        net, arguments, train_dataset=DATA, optimizers=optimizers, algorithm=algorithm
    )
    quietly(trainer).train()


DOORS = {"a loop": in_a_loop, "Lightning": in_lightning, "Hugging Face": in_hugging_face}


def try_all(context, doors):
    """The final weights of each combination that was not refused."""
    warnings.simplefilter("ignore")
    worker = context.worker
    os.environ.update(
        RANK=str(worker.rank), WORLD_SIZE="4", GROUP_RANK=str(worker.node), SYNCLAB_SECRET=SECRET
    )
    os.environ.update(LOCAL_RANK=str(worker.local_rank), LOCAL_WORLD_SIZE="2")
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("node", "device"))["device"]
    host = node_address(0, 2, context.cluster.network)
    trained = {}
    combinations = product(ROWS, [each for each in COLUMNS if not each.endswith("elastic")], doors)
    for port, (row, column, door) in enumerate(combinations, start=29510):
        net = fully_shard(Net(), mesh=mesh) if "sharded" in column else Net()
        elastic = {"elastic": True, "coordinator": f"{host}:{port}"} if "elastic" in column else {}
        if elastic and worker.rank == 0:
            Coordinator(host, port, SECRET.encode())
        try:
            DOORS[door](context, net, ROWS[row](**elastic, own_data="own data" in column))
        except (TypeError, ValueError) as refusal:
            assert re.search("[Ee]lastic|shard|restarted node|own_data", str(refusal)), refusal
            continue
        trained[row, column, door] = whole(net) if "sharded" in column else net.state_dict()
    torch.distributed.barrier()
    return trained


def trains_elastic(folder, row, door, own_data):
    """In processes of its own, which have no process group."""
    make = partial(ROWS[row], interfaces=[LOOPBACK]) if "BML" in row else ROWS[row]
    job = jobs.Job(folder, ELASTIC_DOORS[door], make, {"own_data": own_data}, ranks=2, epochs=1, samples=32)
    with lives.Cluster(job) as cluster:
        cluster.found()
        finals = cluster.finish()
        assert finals or re.search("elastic|own_data", cluster.nodes[0].error.splitlines()[-1].lower())
    return len(finals) == 2 and torch.equal(*finals.values())


@pytest.mark.slow
def test_the_manuals_table_says_what_works_together(emulator, tmp_path):
    doors = list(DOORS)
    first = Net().layer.weight
    trained = set()
    # All in one job would come near the time after which a job counts as hanging.
    for door in doors:
        of_each_rank = on_ranks(Cluster(nodes=2, devices_per_node=2), try_all, [door])
        assert_same_bits(of_each_rank)
        trained |= {key for key, state in of_each_rank[0].items() if not state["layer.weight"].equal(first)}
    for number, (row, column, door) in enumerate(product(ROWS, ("elastic", "own data, elastic"), doors)):
        if trains_elastic(tmp_path / str(number), row, door, "own data" in column):
            trained.add((row, column, door))

    def cell(row, column):
        working = [door for door in doors if (row, column, door) in trained]
        return "yes" if working == doors else ", ".join(working) or "no"

    lines = [["algorithm", *COLUMNS], ["---"] * (1 + len(COLUMNS))]
    lines += [[row, *(cell(row, column) for column in COLUMNS)] for row in ROWS]
    table = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    assert table in text_of("algorithms"), f"docs/algorithms.md should hold:\n{table}"
