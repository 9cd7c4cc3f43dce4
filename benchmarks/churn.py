"""What faults cost synclab, torchft and DDP under torchrun, on one emulated cluster with the same faults.

python benchmarks/churn.py [--bandwidth '10 Mbit/s'] [--kind kill|freeze|cut] [--seconds 120] [CONTENDER ...]

Each contender trains churn_job.py on four nodes for about --seconds, and then once more on the same number of
samples with no faults and no pacing, for the quality to compare with. Finished runs are kept in --folder and
not repeated; delete one's folder to run it again. The table has every run with these settings, and is written
to a Markdown file there too. torchft is installed in an environment of its own in that folder.

All get a coordinator, lighthouse or rendezvous store on a host that no fault strikes. --timeout is
synclab's, and that of the others' collectives; their heartbeats are set faster than their defaults.
"""

import argparse
import itertools
import json
import shutil
import statistics
import sys
import time
from pathlib import Path

import peers
from contest import SERVICE, run_nodes

from synclab.lab.cluster import network, scripts
from synclab.lab.cluster.children import Child
from synclab.lab.cluster.description import PAYLOAD_SHARE, Cluster
from synclab.lab.errors import UsageError
from synclab.lab.runs.diary import read_diaries
from synclab.lab.runs.goodput import goodput_of, lateness_of, rounds_of
from synclab.lab.runs.validity import MAX_LATENESS
from synclab.lab.tasks.sources import fetch_by_name
from synclab.lab.units import format_bandwidth

# The library, whether it averages models, and the row's name.
CONTENDERS = {
    "synclab_sync": ("synclab", False, "synclab, gradient sync"),
    "synclab_mean": ("synclab", False, 'synclab, `Auto(reduction="mean")`'),
    "synclab_diloco": ("synclab", True, "synclab, model averaging"),
    "torchft_ddp": ("torchft", False, "torchft, DDP"),
    "torchft_diloco": ("torchft", True, "torchft, DiLoCo"),
    "torchrun": ("torchrun", False, "DDP, restarted by torchrun"),
}
NODES = 4
BATCH = 32
STEP_SECONDS = 0.25
JOB = str(Path(__file__).with_name("churn_job.py"))
# Its workers are forked with PyTorch imported. Four imports at once on one host would be unfair to it.
TORCHRUN = "import torch._dynamo, torch.distributed.run as run; run.main()"
STORE = f"""
import time, torch.distributed as dist
store = dist.TCPStore("{network.SWITCH_ADDRESS}", {scripts.SERVICE_PORT},
    is_master=True, wait_for_workers=False)
time.sleep(1e6)
"""


def commands(library: str, options: argparse.Namespace) -> tuple[list[str] | None, list[str]]:
    """The server's, unless it is synclab's coordinator, and each node's."""
    if library == "synclab":
        return None, [sys.executable, "-u", JOB]
    if library == "torchft":
        programs = peers.programs_of(library, options.folder)
        return peers.lighthouse(programs, SERVICE, NODES), [str(programs / "python"), "-u", JOB]
    # By default it waits 30 s for a last node, and 15 s for a silent one.
    meeting = "is_host=0,last_call_timeout=1,keep_alive_interval=1,keep_alive_max_attempt=3"
    flags = {
        "nnodes": f"{NODES - 1}:{NODES}",
        "max-restarts": 1000,
        "rdzv-backend": "c10d",
        "rdzv-id": "churn",
    }
    flags |= {"rdzv-endpoint": SERVICE, "rdzv-conf": meeting, "local-addr": "ADDRESS", "start-method": "fork"}
    torchrun = [sys.executable, "-c", TORCHRUN, *(f"--{key}={flags[key]}" for key in flags)]
    return [sys.executable, "-c", STORE], [*torchrun, "--run-path", JOB]


def train(cluster: Cluster, job: dict, options: argparse.Namespace, folder: Path) -> dict:
    """In a process of its own, which leaves the host's network."""
    server, command = commands(job["library"], options)
    # One that hangs is a result too.
    limit = int(2 * options.seconds + 60)
    # A contender that takes longer meets no more faults.
    planned = itertools.takewhile(lambda fault: fault.until < options.seconds, cluster.faults_in_turn())
    ending, faults, zero = run_nodes(cluster, server, command, planned, folder, limit)
    if ending.code:
        how = f"did not end in {limit} s" if ending.rank is None else f"node {ending.rank} failed"
        return {"failure": how}
    diaries = read_diaries(folder)
    found = goodput_of(rounds_of(diaries, cluster.workers), cluster.workers, faults, zero)
    accuracy = float(next(folder.glob("accuracy-*")).read_text())
    return found.model_dump() | {"accuracy": accuracy, "lateness": lateness_of(diaries)}


def outcome(name: str, options: argparse.Namespace, *, disturbed: bool, run: bool) -> dict | None:
    library, averaging, _ = CONTENDERS[name]
    cluster = cluster_of(options)
    transfer = 1.5 * 4 * 795 * options.hidden / (cluster.network.bytes_per_second * PAYLOAD_SHARE)
    round_seconds = options.every * STEP_SECONDS + transfer * (1 if averaging else options.every)
    samples = round(options.seconds / round_seconds) * options.every * NODES * BATCH
    job = {"library": library, "averaging": averaging, "nodes": NODES, "batch": BATCH, "samples": samples}
    job |= {key: getattr(options, key) for key in ("hidden", "every", "seed", "timeout")}
    job["is_mean"] = name == "synclab_mean"
    job["seconds_a_sample"] = STEP_SECONDS / BATCH * disturbed
    shared = f"{samples}samples-hidden{options.hidden}-every{options.every}-seed{options.seed}"
    folder = options.folder / (setting(options) if disturbed else f"undisturbed-{shared}") / name
    record = folder / "outcome.json"
    if run and (not record.exists() or "failure" in json.loads(record.read_text())):
        print(f"{name}, {'with faults' if disturbed else 'undisturbed'}: {folder}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "job.json").write_text(
            json.dumps(job | {"data": str(fetch_by_name("fashion_mnist").resolve())})
        )
        if not disturbed:
            cluster = Cluster.checked(
                {"nodes": NODES, "network": {"bandwidth": "10 Gbit/s"}, "coordinator": True}
            )
        began = time.monotonic()
        child = Child(lambda: train(cluster, job, options, folder))
        try:
            succeeded, found = child.outcome()
        finally:
            child.stop()
        record.write_text(json.dumps(found if succeeded else {"failure": found}, indent=1))
        print(f"  It took {time.monotonic() - began:.0f} s.", flush=True)
    return json.loads(record.read_text()) if record.exists() else None


def cluster_of(options: argparse.Namespace) -> Cluster:
    churn = {"kind": options.kind, "every": f"{options.period} s", "lasting": f"{options.lasting} s"}
    links = {"bandwidth": options.bandwidth}
    return Cluster.checked(
        {"nodes": NODES, "network": links, "churn": churn | {"seed": options.seed}, "coordinator": True}
    )


def setting(options: argparse.Namespace) -> str:
    numbers = ("seconds", "period", "lasting", "timeout", "hidden", "every", "seed")
    rate = f"{cluster_of(options).network.bandwidth / 1e6:g}Mbit"
    return "-".join([options.kind, rate, *(f"{key}{getattr(options, key):g}" for key in numbers)])


def table(options: argparse.Namespace) -> str:
    def each_fault(found: dict, key: str) -> str:
        seconds = [fault[key] for fault in found["faults"] if fault[key] is not None]
        if len(seconds) > 3:
            return f"{statistics.median(seconds):.1f} ({min(seconds):.1f} to {max(seconds):.1f})"
        return ", ".join("–" if fault[key] is None else f"{fault[key]:.1f}" for fault in found["faults"])

    header = ["", "next step, s", "longest pause, s", "return to counting, s", "goodput", "seconds lost"]
    header += ["calm samples/s", "accuracy", "undisturbed"]
    rows = [header, ["---"] * len(header)]
    notes = []
    for name, (_, _, label) in CONTENDERS.items():
        found, calm = (outcome(name, options, disturbed=each, run=False) for each in (True, False))
        if found is None:
            continue
        if "failure" in found or found["share"] is None:
            notes.append(f"{label}: {found.get('failure', 'no round was undisturbed')}.")
            continue
        if found["lateness"] > MAX_LATENESS:
            notes.append(f"{label}: invalid, since the host ran the steps {found['lateness']:.1%} late.")
        row = [label, *(each_fault(found, key) for key in ("next_step", "longest_pause", "rejoined"))]
        row += [f"{found['share']:.1%}", f"{found['seconds_lost']:.1f}", f"{found['calm_rate']:.0f}"]
        rows.append(
            [*row, *(f"{one['accuracy']:.4f}" if "accuracy" in one else "–" for one in (found, calm or {}))]
        )
    cluster = cluster_of(options)
    words = (
        f"Emulated: four nodes at {format_bandwidth(cluster.network.bandwidth)}, for about "
        f"{options.seconds:g} s. One {options.kind} every {options.period:g} s, and the node is back after "
        f"{options.lasting:g} s; the time-out is {options.timeout:g} s. An MLP of "
        f"{795 * options.hidden + 10:,} parameters on Fashion-MNIST, at {STEP_SECONDS:g} s a step; a round "
        f"or a checkpoint every {options.every} steps; seed {options.seed}."
    )
    return "\n\n".join([words, "\n".join(f"| {' | '.join(row)} |" for row in rows), *notes]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("contenders", nargs="*", metavar="CONTENDER", help=f"default: {' '.join(CONTENDERS)}")
    parser.add_argument("--bandwidth", default="100 Mbit/s")
    parser.add_argument("--kind", default="kill", choices=["kill", "freeze", "cut"])
    parser.add_argument("--seconds", type=float, default=120, help="an undisturbed run's length")
    parser.add_argument("--period", type=float, default=60, help="seconds for each fault")
    parser.add_argument("--lasting", type=float, default=10, help="seconds that a node is away")
    parser.add_argument("--timeout", type=float, default=5, help="seconds until a silent node is given up")
    parser.add_argument("--hidden", type=int, default=128, help="the model's width")
    parser.add_argument("--every", type=int, default=16, help="steps in a round, or between checkpoints")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-quality", action="store_true", help="leave out the undisturbed runs")
    parser.add_argument("--table", action="store_true", help="run nothing, and print what there is")
    parser.add_argument("--folder", type=Path, default=Path("results", "churn_benchmark"))
    options = parser.parse_args()
    options.folder = options.folder.resolve()
    if strangers := set(options.contenders) - set(CONTENDERS):
        parser.error(f"There is no contender {min(strangers)!r}. Choose from: {', '.join(CONTENDERS)}.")
    try:
        cluster_of(options)
    except UsageError as error:
        parser.error(str(error))
    for name in () if options.table else options.contenders or CONTENDERS:
        if CONTENDERS[name][0] == "torchft":
            peers.programs_of("torchft", options.folder)
        for disturbed in (True,) if options.no_quality else (True, False):
            if "failure" in outcome(name, options, disturbed=disturbed, run=True):
                break
    options.folder.mkdir(parents=True, exist_ok=True)
    (options.folder / f"{setting(options)}.md").write_text(text := table(options), encoding="utf-8")
    print(f"\n{text}")


if __name__ == "__main__":
    main()
