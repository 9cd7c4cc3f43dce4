"""Every strategy under every launcher. The launchers are forked, since a fresh Python takes seconds."""

import json
import multiprocessing
import os
import runpy
import signal
import sys
from importlib import import_module
from pathlib import Path

import pytest
from pytorch_lightning import Trainer

from synclab._processes import exit_with_parent
from synclab.integrations.lightning.launching import slurm_tasks
from synclab.lab.cluster.rank_context import LOOPBACK
from synclab.lab.isolation import isolated
from tests.ports import free_port
from tests.strategies.variants import NAMES
from tests.support import HANG_SECONDS

SCRIPT = str(Path(__file__).with_name("launched_script.py"))
NODES = (2, 3)


def start(variables, arguments):
    exit_with_parent()
    os.environ.update(GLOO_SOCKET_IFNAME=LOOPBACK, **{key: str(value) for key, value in variables.items()})
    sys.argv = list(map(str, arguments))
    if arguments[0] == "torchrun":
        import_module("torch.distributed.run").main()
    else:
        runpy.run_path(SCRIPT, run_name="__main__")


def start_all(namespace, commands):
    signal.alarm(2 * HANG_SECONDS)
    import_module(namespace)
    processes = [multiprocessing.get_context("fork").Process(target=start, args=each) for each in commands]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def torchrun(namespace, port):
    for node, devices in enumerate(NODES):
        place = ["--nnodes", 2, "--node-rank", node, "--nproc-per-node", devices]
        meeting = ["--master-addr", "127.0.0.1", "--master-port", port]
        forked = ["--start-method", "fork", "--run-path"]
        yield {}, ["torchrun", *place, *meeting, *forked, SCRIPT, namespace, devices, 2]


def srun(namespace, port):
    contexts = [(node, local) for node, devices in enumerate(NODES) for local in range(devices)]
    for rank, (node, local) in enumerate(contexts):
        job = {
            "NTASKS": 5,
            "NTASKS_PER_NODE": 3,
            "STEP_TASKS_PER_NODE": "2,3",
            "NNODES": 2,
            "JOB_NAME": "test",
        }
        task = {"PROCID": rank, "NODEID": node, "LOCALID": local, "NODELIST": "127.0.0.1"}
        variables = {f"SLURM_{key}": value for key, value in (job | task).items()}
        yield variables | {"MASTER_PORT": port}, [SCRIPT, namespace, NODES[node], 2]


def by_hand(namespace, port):
    """The variables with which Lightning's own launcher starts each rank."""
    for node, devices in enumerate(NODES):
        for local in range(devices):
            variables = {
                "NODE_RANK": node,
                "LOCAL_RANK": local,
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": port,
            }
            yield variables, [SCRIPT, namespace, devices, 2]


def forked(namespace, _port):
    yield {}, [SCRIPT, namespace, 2, 1, "fork"]


def one_device(namespace, _port):
    yield {}, [SCRIPT, namespace, 1, 1]


@pytest.mark.parametrize(
    ("launcher", "namespace", "ranks"),
    [
        (torchrun, "pytorch_lightning", 5),
        (srun, "lightning.pytorch", 5),
        (by_hand, "pytorch_lightning", 5),
        (forked, "pytorch_lightning", 2),
        (one_device, "pytorch_lightning", 1),
    ],
)
@pytest.mark.slow(keep="forked|torchrun|one_device")
def test_every_strategy_shards_the_data_and_ends_with_one_model(launcher, namespace, ranks):
    port = free_port()
    assert not any(isolated(f"{__name__}:start_all", namespace, list(launcher(namespace, port))))
    for name in NAMES:
        seen = [json.loads(Path(f"{name}.{rank}of{ranks}.json").read_text()) for rank in range(ranks)]
        assert {(each["weight"], each["step"]) for each in seen} == {(seen[0]["weight"], 20 // ranks)}, name
        assert 3 < seen[0]["weight"] < 39, name
        rows = sorted(row for each in seen for row in each["rows"])
        # Backup workers leave out the batches that they are too late for.
        assert rows == (sorted(set(rows)) if name == "backup_workers" else list(range(40))), name


def test_devices_are_held_against_what_torchrun_started(monkeypatch):
    variables = {"TORCHELASTIC_RUN_ID": "a", "LOCAL_WORLD_SIZE": 2, "GROUP_WORLD_SIZE": 2, "WORLD_SIZE": 5}
    for key, value in (variables | {"RANK": 0, "LOCAL_RANK": 0}).items():
        monkeypatch.setenv(key, str(value))
    with pytest.raises(ValueError, match=r"started 2 ranks on a node with devices=1\. Set devices=2"):
        Trainer(strategy="boa", accelerator="cpu", devices=1, barebones=True)
    with pytest.warns(UserWarning, match="stay idle"):
        trainer = Trainer(strategy="boa", accelerator="cpu", devices=3, barebones=True)
    assert (trainer.num_devices, trainer.num_nodes, trainer.world_size) == (2, 2, 5)


def test_slurms_short_form(monkeypatch):
    monkeypatch.setenv("SLURM_STEP_TASKS_PER_NODE", "2(x3),1,10(x2)")
    assert slurm_tasks() == [2, 2, 2, 1, 10, 10]
