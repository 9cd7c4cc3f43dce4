"""A user's script over real WireGuard, beside the same job on plain links of that rate and latency.

    python benchmarks/wireguard.py [--groups fixed,elastic] [--links plain,lossy,wireguard] [--seeds 0,1,2]

Four hosts train the task `transformer` under torchrun, with Auto(lossy=True) and 40 ms of latency one way.
`plain` links lose nothing, and `lossy` ones 1% of their packets each way. `wireguard` has those losses too;
its hosts are behind NAT, and half-way the public address of one changes. See benchmarks/tunnels.py for what
that needs. A job's time runs from before `attach` to after `finish`. Finished jobs are kept in --folder.
"""

import argparse
import json
import os
import secrets
import shutil
import signal
import statistics
import sys
import threading
import time
from functools import partial
from pathlib import Path

import torch
import torch._dynamo  # An optimiser imports it, which the ranks should find done.
import tunnels
from churn_quality import TASK, held_out_loss, windows_of
from torch.distributed import run as torchrun

from synclab.lab.cluster import counters, namespaces, network
from synclab.lab.cluster.children import Child
from synclab.lab.cluster.description import Cluster, Worker
from synclab.lab.cluster.launcher import GroupLeader
from synclab.lab.cluster.nodes import Nodes
from synclab.lab.config.slowness import ring_bits
from synclab.lab.tasks.transformer import Transformer

JOB = Path(__file__).resolve().with_name("wireguard_job.py")
NODES = 4
STEP_SECONDS = TASK["fixed_seconds"] + TASK["seconds_a_sample"] * TASK["batch"]
RATE = 0.01


def cluster_of(job: dict) -> Cluster:
    links = {"bandwidth": f"{job['bandwidth']:.0f} bit/s", "latency": f"{job['latency']} ms"}
    links["loss"] = "0%" if job["links"] == "plain" else "1%"
    return Cluster.checked({"nodes": NODES, "network": links})


def start_torchrun(node: int, first_host: str, secret: str, run: Path, vpn: tunnels.Tunnels | None) -> None:
    """torchrun and its rank are forked, since eight imports of PyTorch would outlast the training."""
    if vpn:
        namespaces.enter_network(vpn.hosts[node])
        vpn.await_handshakes(node)
    os.environ.update(SYNCLAB_SECRET=secret, OMP_NUM_THREADS="1")
    torch.set_num_threads(1)
    place = ["--nnodes", str(NODES), "--node-rank", str(node), "--master-addr", first_host]
    torchrun.main([*place, "--start-method", "fork", "--run-path", str(JOB), str(run)])


def change_address_half_way(vpn: tunnels.Tunnels, run: Path, outage: float) -> None:
    while not (run / "half-way").exists():
        time.sleep(0.05)
    vpn.change_public_address(outage)


def train(job: dict, run: Path) -> int:
    """In a process of its own, which leaves the host's network. Returns the most bytes that a link sent."""
    with (run / "output.log").open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    cluster = cluster_of(job)
    nodes = Nodes(cluster, print, job["seed"])
    vpn = tunnels.Tunnels(nodes, job["congestion"]) if job["links"] == "wireguard" else None
    first_host = tunnels.tunnel_address(0) if vpn else network.node_address(0, NODES, cluster.network)
    secret = secrets.token_hex()

    def start(worker: Worker) -> GroupLeader:
        node = worker.node
        leader = GroupLeader(partial(start_torchrun, node, first_host, secret, run, vpn))
        # A process with threads cannot be forked, so this one starts last.
        if vpn and node == NODES - 1:
            change = partial(change_address_half_way, vpn, run, job["outage"])
            threading.Thread(target=change, daemon=True).start()
        return leader

    signal.signal(signal.SIGALRM, lambda *_: nodes.stop_signals.append(signal.SIGTERM))
    signal.alarm(int(4 * job["steps"] * job["stretch"] * STEP_SECONDS + job.get("outage", 0) + 60))
    try:
        if nodes.run(start, iter(()), lambda: None).code:
            raise RuntimeError(f"It failed or did not end. See {run / 'output.log'}.")
        if vpn and vpn.endpoints_of_the_home() != {tunnels.NEW_PUBLIC_ADDRESS}:
            raise RuntimeError("The hosts did not follow the change of address.")
    finally:
        if vpn:
            vpn.close()
    sent = []
    for node in range(NODES):
        with nodes.inside(node):
            sent.append(counters.port_bytes()[network.DATA_PORT])
    return max(sent)


def measured(job: dict, folder: Path) -> dict:
    run = folder / "-".join(f"{key}={value}" for key, value in job.items())
    result = run / "result.json"
    if not result.exists():
        shutil.rmtree(run, ignore_errors=True)
        run.mkdir(parents=True)
        weights = sum(parameter.numel() for parameter in Transformer(**TASK["model"]).parameters())
        bandwidth = ring_bits(weights, NODES) / (job["slowness"] * job["stretch"] * STEP_SECONDS)
        job = job | {"bandwidth": bandwidth, "rate": RATE, "windows": str(windows_of(folder)["train"])}
        (run / "job.json").write_text(json.dumps(job))
        succeeded, sent = Child(partial(train, job, run)).outcome()
        if not succeeded:
            sys.exit(f"{run.name} {sent}")
        ranks = [json.loads(path.read_text()) for path in run.glob("rank*.json")]
        seconds = max(rank["ended"] for rank in ranks) - max(rank["began"] for rank in ranks)
        found = {"seconds": seconds, "busy": 8 * sent / bandwidth / seconds}
        found["lateness"] = max(rank["lateness"] for rank in ranks)
        found["loss"] = held_out_loss(torch.load(run / "weights0.pt"), folder)
        result.write_text(json.dumps(found))
    return json.loads(result.read_text())


def cells(runs: list[dict], first: list[dict]) -> list[str]:
    ratios = [run["seconds"] / base["seconds"] for run, base in zip(runs, first, strict=True)]
    return [
        ", ".join(f"{run['seconds']:.1f}" for run in runs),
        f"{statistics.median(ratios):.2f}",
        ", ".join(f"{run['loss']:.3f}" for run in runs),
        f"{statistics.median(run['busy'] for run in runs):.0%}",
        f"{max(run['lateness'] for run in runs):.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--groups", default="fixed,elastic")
    parser.add_argument("--links", default="plain,lossy,wireguard")
    parser.add_argument("--seeds", default="0,1,2")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--slowness", type=float, default=50, help="R of the links")
    parser.add_argument("--stretch", type=float, default=1, help="of the task's step of 64 ms")
    parser.add_argument("--latency", type=float, default=40, help="in ms, one way")
    parser.add_argument("--congestion", default="cubic", help="TCP's control on the tunnels")
    parser.add_argument("--outage", type=float, default=0, help="seconds between the two addresses")
    parser.add_argument("--folder", type=Path, default=Path("results", "wireguard"))
    options = parser.parse_args()
    missing = [program for program in tunnels.PROGRAMS if shutil.which(program) is None]
    if missing and "wireguard" in options.links:
        parser.error(f"Install {', '.join(missing)}.")
    # A process that has computed on several threads cannot be forked.
    torch.set_num_threads(1)
    options.folder.mkdir(parents=True, exist_ok=True)
    common = {key: vars(options)[key] for key in ("steps", "slowness", "stretch", "latency")}
    seeds = [int(seed) for seed in options.seeds.split(",")]
    print("| group | links | seconds | over the first row's | final loss | link busy | lateness |")
    for group in options.groups.split(","):
        first = None
        for links in options.links.split(","):
            job = {"elastic": group == "elastic", "links": links, **common}
            if links == "wireguard":
                job |= {"congestion": options.congestion, "outage": options.outage}
            runs = [measured(job | {"seed": seed}, options.folder.resolve()) for seed in seeds]
            first = first or runs
            print(f"| {group} | {links} | {' | '.join(cells(runs, first))} |", flush=True)


if __name__ == "__main__":
    main()
