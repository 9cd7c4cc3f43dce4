"""The faults of schedulers, networks and libraries that ``synclab doctor`` names."""

import io
import os
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from synclab.lab.cluster.description import Cluster
from synclab.lab.doctor import devices, examine
from synclab.lab.doctor.findings import Findings
from synclab.lab.doctor.machine import Machine
from tests.lab.hosts import firewall, ip, needs_ip, rewire
from tests.support import on_ranks

VERSIONS = {"torch": "2.13.0+cpu", "pytorch-lightning": "2.6.6", "lightning": "2.6.0"}


def examined(context, fault):
    node, first = context.worker.node, "10.100.0.1"
    if fault == "firewall":
        firewall(29500, 29500 if node else 65534)
    elif fault == "own ports":
        firewall(29500, 65534)
        os.environ["SYNCLAB_PORTS"] = "20000"
    elif fault == "full":
        os.environ["SYNCLAB_PORTS"] = "29500"
    else:
        first = rewire(context, fault)
    if fault == "ipv6" and node:
        ip("addr add 192.168.9.9/24 dev eth0")
    return as_a_node(context, first, 9)


def as_a_node(context, first, seconds, force=False):
    """The doctor's status and words, as under torchrun."""
    place = {"GROUP_RANK": context.worker.node, "GROUP_WORLD_SIZE": context.cluster.nodes}
    os.environ.update({name: str(value) for name, value in place.items()})
    os.environ.update(LOCAL_WORLD_SIZE="1", TORCHELASTIC_RUN_ID="x", MASTER_ADDR=first, MASTER_PORT="29500")
    with redirect_stdout(io.StringIO()) as said:
        status = examine.examine_cluster(examine.Request(None, force, seconds))
    return status, " ".join(said.getvalue().split())


@needs_ip
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("second address", ["first address, 192.168.2.1", "label such as eth0:1", "PROBLEM reach"]),
        ("ipv6", ["resolves to 127.0.0.1", "GLOO_SOCKET_IFNAME=eth0", "cannot mix IPv4 and IPv6"]),
        ("firewall", ["cannot reach", "at 10.100.0.1", "net.ipv4.ip_local_port_range"]),
        ("own ports", ["PROBLEM link", "Open port 20000, or set SYNCLAB_PORTS"]),
        ("full", ["PROBLEM ports", "No port of SYNCLAB_PORTS=29500 is free"]),
    ],
)
@pytest.mark.slow(keep="second|ipv6|firewall|full")
def test_it_names_what_keeps_two_hosts_apart(fault, words, emulator):
    if fault == "ipv6" and not Path("/proc/sys/net/ipv6").exists():
        pytest.skip("needs IPv6")
    (status, said), (other_status, _) = on_ranks(Cluster(nodes=2), examined, fault)
    assert status == other_status == 1 and all(each in said for each in words), said


@pytest.mark.parametrize(
    ("cores", "tasks", "ranks", "level"),
    [(1, "1(x2)", 4, "PROBLEM"), (4, "1(x2)", 4, "note"), (32, "1(x2)", 4, None), (8, "2,4", 4, None)],
)
def test_it_names_a_step_that_leaves_the_jobs_cpus_idle(cores, tasks, ranks, level, monkeypatch):
    step = {"STEP_ID": "0", "NODEID": "1", "STEP_TASKS_PER_NODE": tasks, "JOB_CPUS_PER_NODE": "32(x2)"}
    for name, value in step.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    found = Machine.model_construct(host="a", cores=cores).check_cpus(ranks)
    assert [each.level for each in found] == [level] * bool(level)
    assert all("--cpus-per-task" in each.text for each in found)


def test_it_names_untested_libraries():
    assert not Machine.model_construct(host="a", versions=VERSIONS).check_versions()
    for name in VERSIONS:
        (found,) = Machine.model_construct(host="a", versions=VERSIONS | {name: "2.60.1"}).check_versions()
        assert "2.60.1" in found.text and f"install '{name}==" in found.text


def test_it_names_a_malformed_range_of_ports(monkeypatch):
    monkeypatch.setenv("SYNCLAB_PORTS", "29600:29610")
    (found,) = Machine.model_construct(host="a").check_ports("127.0.0.1")
    assert found.level == "PROBLEM" and "29600-29610" in found.text


def test_it_gives_speeds_beside_the_fastest_and_names_what_keeps_triton_from_a_gpu(monkeypatch, capsys):
    rank = SimpleNamespace(device=torch.device("cuda", 0))
    job = lambda _, work, **__: SimpleNamespace(results=lambda: [work(rank), work(rank)])  # noqa: E731
    monkeypatch.setattr(devices, "Job", job)
    rates = iter([2.5, 5.0])
    monkeypatch.setattr(devices, "try_device", lambda _: ("H100", next(rates)))
    monkeypatch.setattr(
        devices, "triton_unavailable_reason", lambda device: f"needs a C compiler for {device}"
    )
    pair = Cluster(launcher="local", nodes=1, devices_per_node=2, accelerator="gpu")
    assert examine._speeds(pair, examine.Request(None, False, 60), Findings()) == [0.5, 1]
    assert capsys.readouterr().out.count("needs a C compiler for cuda:0") == 1
