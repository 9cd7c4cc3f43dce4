"""torchrun and the doctor, on emulated hosts. SLURM itself is in tests/slurm."""

import math
import os
import pickle
import shutil
import time
from pathlib import Path

import pytest
import torch.distributed as dist
import yaml
from mlflow import MlflowClient

from synclab.lab import cli
from synclab.lab.cluster import outcomes, rendezvous, slurm
from synclab.lab.cluster.children import RankFailure
from synclab.lab.cluster.description import Cluster
from synclab.lab.cluster.launcher import Job
from synclab.lab.config.catalogue import Catalogue
from synclab.lab.config.overrides import override_axes
from synclab.lab.config.sweep import expand
from synclab.lab.doctor import cluster_file, sites
from synclab.lab.doctor.examine import Request
from synclab.lab.doctor.findings import within
from synclab.lab.doctor.machine import Machine
from synclab.lab.errors import UsageError
from synclab.lab.isolation import Crash, isolated
from synclab.lab.runs import train
from synclab.lab.runs.folder import RunFolder
from synclab.lab.runs.trace import Step, Trace
from tests.lab.hosts import torchrun
from tests.lab.support import TINY, ready_store, write_conf
from tests.ports import free_port
from tests.support import on_ranks

DYING = """
import os, signal
from synclab.lab.tasks.classifiers import MLP

class Dying(MLP):
    def on_train_batch_start(self, *_):
        if self.global_rank == 3:
            os.kill(os.getpid(), signal.SIGKILL)
"""


def spec_of(*overrides):
    catalogue = Catalogue()
    (run,) = expand(catalogue, override_axes(catalogue, ["task=digits", *overrides]))
    return run.spec


@pytest.mark.slow
def test_two_hosts_with_two_and_three_devices_are_examined_and_then_train(emulator):
    pair = Cluster(nodes=2, network={"bandwidth": "400 Mbit/s", "latency": "2 ms"})
    first, second = on_ranks(pair, torchrun, [2, 3], ["doctor", "pair"])
    assert first.returncode == second.returncode == 0, first.stdout + first.stderr + second.stderr
    assert first.stdout.count("GLOO_SOCKET_IFNAME=eth0") == 2 and not second.stdout
    text = Path("host0/conf/cluster/pair.yaml").read_text()
    assert Path("host1/conf/cluster/pair.yaml").read_text() == text
    found = Cluster.checked(yaml.safe_load(text))
    # A busy machine makes a link slower, and nothing makes it much faster.
    assert found.devices == [2, 3] and found.network.bandwidth < 500e6 and found.network.latency >= 0.002

    os.chdir("host0")
    assert spec_of("cluster=pair", "cluster.launcher=emulated").cluster.network == found.network
    for name in ("ddp", "delta_fusion"):
        write_conf(f"algorithm/dying_{name}", f"defaults: [{name}, _self_]\nmodel: {{_target_: dying.Dying}}")
    shutil.copytree("conf", "../host1/conf", dirs_exist_ok=True)
    ready_store()
    os.chdir("..")
    for host in ("host0", "host1"):
        Path(host, "dying.py").write_text(DYING)
    sweep = ["train", "-m", *TINY, "cluster=pair", "algorithm=dying_ddp,single,one_shot,dying_delta_fusion"]
    first, second = on_ranks(Cluster(nodes=2, network={"bandwidth": "1 Gbit/s"}), torchrun, [2, 3], sweep)
    folders = map(RunFolder, Path("host0/results/train/runs").iterdir())
    results = {folder.read_spec().algorithm.name: folder.read_result() for folder in folders}
    assert [name for name in results if results[name].status != "ok"] == ["dying_ddp"], first.stderr
    assert results["dying_ddp"].reason == "rank 3 was killed by SIGKILL" and first.returncode == 1
    assert "went on after rank 3 was killed" in results["dying_delta_fusion"].reason
    assert len(results["one_shot"].workers) == 5 and second.returncode == 0
    client = MlflowClient(f"sqlite:///{Path('host0/mlflow.db').resolve()}")
    runs = client.search_runs([client.get_experiment_by_name("train").experiment_id], "tags.id LIKE '%'")
    assert sorted(run.data.metrics.get("test_accuracy", 0) > 0.6 for run in runs) == [False, True, True, True]
    assert not list(Path("host1").glob("mlflow.db*")) and not Path("host1/results").exists()


def place(node, port, ranks=1):
    settings = {
        "GROUP_RANK": node,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "LOCAL_WORLD_SIZE": ranks,
    }
    os.environ.update({name: str(value) for name, value in settings.items()})


def disagree(context, port):
    place(context.worker.rank, port)
    with rendezvous.hosting():
        with pytest.raises(UsageError, match="different runs"):
            rendezvous.agree_on_runs([Cluster(nodes=2)], [f"seed{context.worker.rank}"])
        with pytest.raises(UsageError, match=r"started 1 ranks on node \d, but .* \[2, 3\]"):
            rendezvous.agree_on_runs([Cluster(nodes=2, devices_per_node=[2, 3])], [])
        dist.barrier()


def test_hosts_with_different_settings_say_so_at_once():
    on_ranks(2, disagree, free_port())


def with_a_silent_node(port):
    place(0, port)
    rendezvous.SILENCE_SECONDS = 0.5
    with rendezvous.hosting():
        large = os.urandom(9_000_000)
        room = rendezvous.RendezvousClient("job")
        room.post("large", large)
        assert room.read("large") == large
        room.store.add("beats1", 1)
        with pytest.raises(RankFailure, match="node 1 stopped responding"):
            Job(Cluster(nodes=2, launcher="torchrun"), print, shaped=False, scratch=Path.cwd()).results()


def test_a_node_that_falls_silent_ends_the_run():
    isolated(f"{__name__}:with_a_silent_node", free_port())


class Touching:
    """Unpickling one makes a file."""

    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def with_a_pickle_in_the_store(port):
    place(0, port)
    with rendezvous.hosting():
        rendezvous.RendezvousClient("job").post("rank1", pickle.dumps((True, Touching())))
        with pytest.raises(RankFailure, match="rank 1 sent a report that is not synclab's"):
            Job(Cluster(nodes=2, launcher="torchrun"), print, shaped=False, scratch=Path.cwd()).results()


def test_nothing_in_the_store_is_unpickled():
    isolated(f"{__name__}:with_a_pickle_in_the_store", free_port())
    assert not Path("unpickled").exists()


def test_a_trace_passes_between_hosts_as_it_is():
    step = Step(0.1, 1 / 3, 8, 1e9, 2, True)
    trace = Trace([step], step, 1, loss_bound=math.inf, port_bytes={3: 4}, link_factors=[(0.5, 2.0)])
    assert outcomes.decoded(outcomes.encoded((True, trace)), Trace) == (True, trace)
    assert not outcomes.decoded(outcomes.encoded((True, {"steps": 7})), Trace)[0]


def doctor(environment, *words):
    os.environ.update(environment)
    with Path("said").open("w") as said:
        os.dup2(said.fileno(), 1)
        os.dup2(said.fileno(), 2)
        status = cli.main(["doctor", *words])
    return status, Path("said").read_text()


@pytest.mark.slow
def test_the_doctor_alone_keeps_a_file_unless_forced():
    write_conf("cluster/mine", "nodes: 7")
    Path("data/fashion_mnist").mkdir(parents=True)
    Path("data/fashion_mnist/train-images-idx3-ubyte").write_text("cut short")
    status, said = isolated(f"{__name__}:doctor", {}, "mine")
    assert status == 1 and "--force" in said and spec_of("cluster=mine").cluster.nodes == 7
    assert "fashion_mnist is damaged" in said and "emulation" in said and "free in" in said
    assert isolated(f"{__name__}:doctor", {}, "mine", "--force")[0] == 0
    assert spec_of("cluster=mine").cluster.launcher == "local"


def test_the_doctor_finds_a_clusters_name_taken_however_its_file_is_spelt():
    write_conf("cluster/office", "nodes: 7")
    Path("conf/cluster/office.yaml").rename("conf/cluster/Office.yml")
    office, packaged, new = (Request(name, False, 9) for name in ("office", "emulated", "new"))
    assert (office.is_taken, office.path) == (True, Path("conf/cluster/Office.yml"))
    assert (packaged.is_taken, packaged.path) == (True, Path("conf/cluster/emulated.yaml"))
    assert not new.is_taken


@pytest.mark.parametrize(
    ("node", "message"), [("0", "Node 1 did not answer"), ("1", "Node 0 did not answer")]
)
def test_the_doctor_names_a_node_that_does_not_come(node, message):
    started = {"TORCHELASTIC_RUN_ID": "x", "LOCAL_RANK": "0", "GROUP_WORLD_SIZE": "2", "GROUP_RANK": node}
    started |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    status, said = isolated(f"{__name__}:doctor", started, "--timeout=2")
    assert status == 2 and message in said and not Path("conf").exists()


def stuck():
    with within(0.1, "waiting"):
        time.sleep(600)


def test_a_check_that_is_stuck_ends_the_doctor():
    with pytest.raises(Crash, match="status 1"):
        isolated(f"{__name__}:stuck")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("GLOO eth0,ib0", None),
        ("GLOO eth1", "Did you mean 'eth0'"),
        ("GLOO lo", "no other host"),
        ("NCCL eth", None),
        ("NCCL ^lo,eth", None),
        ("NCCL =eth", "no other host"),
        ("NCCL ^eth,ib", "no other host"),
    ],
)
def test_interface_variables_are_read_as_their_libraries_read_them(setting, message):
    library, value = setting.split()
    interfaces = {"lo": ["127.0.0.1"], "eth0": ["10.0.0.1"], "ib0": ["10.1.0.1"]}
    machine = Machine.model_construct(
        host="a", interfaces=interfaces, variables={f"{library}_SOCKET_IFNAME": value}
    )
    problems = machine.check_variables(has_peers=True)
    assert [message in problem.text for problem in problems] == [True] * bool(message)


@pytest.mark.parametrize("accelerator", ["auto", "Auto", "GPU"])
def test_slurm_gets_gpus_however_the_choice_is_typed(accelerator):
    assert Cluster(launcher="SLURM", nodes=2, accelerator=accelerator).accelerator == "gpu"


def test_the_number_of_devices_is_found_however_auto_is_typed():
    assert Cluster(launcher="local", nodes=1, devices_per_node="Auto").devices_per_node == "auto"


def test_a_file_from_gpus_under_srun_keeps_the_worst_link_and_suits_the_emulator():
    cluster = Cluster(launcher="slurm", nodes=2, slurm={"hosts": ["a", "b"]})
    paths = {(0, 1): sites.Measurement(9e8, 1e-3, 0.0), (1, 0): sites.Measurement(1e9, 2e-3, None)}
    network = sites.describe_network(paths, ["a", "b"])
    write_conf("cluster/found", cluster_file.describe(cluster, [1, 0.5], network, ["a", "b"]))
    real, emulated = (
        spec_of("cluster=found", f"cluster.launcher={way}").cluster for way in ("slurm", "emulated")
    )
    assert (real.accelerator, real.slurm.hosts) == ("gpu", ["a", "b"])
    assert (emulated.network.bandwidth, emulated.network.latency, emulated.speeds) == (9e8, 2e-3, [1, 0.5])


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], "--nodes=2 --gres=gpu:4 --time=60 --exclusive"),
        (["cluster.devices_per_node=[2,3]"], "--nodes=2 --gres=gpu:2 --time=60 --exclusive"),
        (
            [
                "cluster.devices_per_node=[2,3]",
                "cluster.slurm={hosts:[a,b],account:me}",
                "algorithm=single_node",
            ],
            "--nodes=1 --gres=gpu:3 --account=me --exclusive --nodelist=b",
        ),
    ],
)
def test_what_a_run_asks_of_slurm(overrides, expected):
    assert " ".join(slurm.options(spec_of("cluster=slurm_2x4", *overrides))) == expected


@pytest.mark.parametrize("devices", [(2, 4), (4, 2)])
def test_a_sweeps_jobs_ask_for_the_most_gpus_of_any_run(devices):
    specs = [spec_of("cluster=slurm_2x4", f"cluster.devices_per_node={count}") for count in devices]
    assert sorted(slurm.options_for_any_of(specs)) == [
        "--exclusive",
        "--gres=gpu:4",
        "--nodes=2",
        "--time=60",
    ]


def test_the_other_nodes_skip_a_run_that_node_zero_skips(workdir):
    train.assist(spec_of("cluster=gpu_2x4", "algorithm=elastic_diloco"), workdir)
    assert not list(workdir.iterdir())


def test_srun_is_not_told_what_the_job_gives_each_of_its_own_tasks(monkeypatch):
    Path("srun").write_text("#!/bin/sh\nenv")
    Path("srun").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()), prepend=os.pathsep)
    job = {"JOB_ID": "7", "CPUS_PER_TASK": "1", "TRES_PER_TASK": "cpu=1", "GPUS_PER_TASK": "1"}
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    seen = slurm.ask(*slurm.srun(spec_of("cluster=slurm_2x4")))
    assert [name for name in job if f"SLURM_{name}=" in seen] == ["JOB_ID"]


def test_a_longer_time_limit_trains_nothing_again():
    settings = ["cluster.slurm=null", "cluster.slurm.time_limit=2d", "cluster.slurm.partition=fast"]
    none, longer, elsewhere = (spec_of("cluster=slurm_2x4", each).folder_name for each in settings)
    assert none == longer != elsewhere
    with pytest.raises(UsageError, match="like '90 min'"):
        spec_of("cluster=slurm_2x4", "cluster.slurm.time_limit=5400")
