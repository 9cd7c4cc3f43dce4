"""Time to DDP's quality while nodes come and go: Auto(lossy=True), torchft and hivemind.

python benchmarks/churn_quality.py [CONTENDER ...] [--faults] [--length 1.0] [--seed 0] [--set KEY=VALUE ...]

Each contender trains the headline's transformer once on four mixed emulated nodes, for --length times DDP's
steps. With --faults one node is killed in each minute, and is started again after 10 s. Runs are kept in
--folder and not repeated, and all of them are printed. torchft and hivemind are installed there too.

"fixed" and "elastic" are Auto(lossy=True) on either group. The peers get batches that follow the nodes'
speeds, and the better of their nodes' last weights and the mean of those. --unpaced drops the links and the
devices' pace, to tune torchft, whose quality does not depend on timing.
"""

import argparse
import json
import math
import shutil
import sys
from pathlib import Path

import peers
import torch
from contest import SERVICE, run_nodes
from torch import nn

from synclab.lab.cluster.children import Child
from synclab.lab.cluster.description import Cluster
from synclab.lab.config.slowness import ring_bits
from synclab.lab.runs.diary import read_diaries
from synclab.lab.tasks.optimizers import OPTIMIZERS, Settings
from synclab.lab.tasks.parts import rate_factor
from synclab.lab.tasks.texts import KingJamesBible
from synclab.lab.tasks.transformer import Transformer

JOB = str(Path(__file__).with_name("churn_quality_job.py"))
# The task `transformer` on the cluster `emulated_mixed`, three times as long so that it meets faults.
TASK = {
    "model": {"vocabulary_size": 64, "window": 32, "width": 64, "layers": 2, "heads": 4},
    "rate": 0.01,
    "warmup": 0.1,
    "batch": 8,
    "speeds": [1, 1, 0.5, 0.25],
    "shares": [12, 12, 5, 3],
    "fixed_seconds": 0.008,
    "seconds_a_sample": 0.007,
}
STEPS = 1200
NODES = len(TASK["speeds"])
STEP_SECONDS = TASK["fixed_seconds"] + TASK["seconds_a_sample"] * TASK["batch"] * NODES / sum(TASK["speeds"])
SETTINGS = {
    "fixed": {},
    "elastic": {},
    "torchft": {
        "every": 60,
        "delay": 0,
        "alpha": 0,
        "outer_lr": 0.7,
        "outer_momentum": 0.7,
        "timeout": 40,
    },
    "hivemind": {"every": 150, "matchmaking": 3, "compression": "Uniform8BitQuantization", "timeout": 30},
}


def windows_of(folder: Path) -> dict[str, Path]:
    paths = {split: folder / f"{split}-windows.pt" for split in ("train", "val")}
    if not all(map(Path.exists, paths.values())):
        text = KingJamesBible("character", 64, 32, TASK["batch"], val_tokens=32768, test_tokens=32)
        text.prepare_data()
        for split, path in paths.items():
            tokens, following = text._splits[split].tensors
            torch.save(torch.cat([tokens, following[:, -1:]], dim=1), path)
    return paths


def loss_of(model: nn.Module, windows: torch.Tensor) -> torch.Tensor:
    return nn.functional.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def held_out_loss(weights: dict, folder: Path) -> float:
    model = Transformer(**TASK["model"])
    model.load_state_dict(weights)
    return float(loss_of(model, torch.load(windows_of(folder)["val"])))


def loss_of_ddp(seed: int, rate: float, folder: Path) -> float:
    """One process on the whole batch makes DDP's updates."""
    record = folder / f"ddp-seed{seed}-rate{rate:g}.txt"
    if not record.exists():
        torch.manual_seed(seed)
        model = Transformer(**TASK["model"])
        optimizer = OPTIMIZERS["adamw"](Settings(model, rate, True, 0))
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda at: rate_factor(at, STEPS, TASK["warmup"])
        )
        windows = torch.load(windows_of(folder)["train"])
        for batch in windows[torch.randperm(len(windows))].split(TASK["batch"] * NODES)[:STEPS]:
            optimizer.zero_grad()
            loss_of(model, batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        record.write_text(str(held_out_loss(model.state_dict(), folder)))
    return float(record.read_text())


def cluster_of(job: dict) -> Cluster:
    parameters = sum(each.numel() for each in Transformer(**TASK["model"]).parameters())
    bits = ring_bits(parameters, NODES) / (job["slowness"] * STEP_SECONDS) if job["is_paced"] else 1e10
    churn = {"kind": "kill", "every": "60 s", "lasting": "10 s", "seed": job["seed"]}
    described = {"nodes": NODES, "network": {"bandwidth": f"{bits:.0f} bit/s"}, "coordinator": True}
    return Cluster.checked(described | ({"churn": churn} if job["has_faults"] else {}))


def commands(contender: str, run: Path) -> tuple[list[str] | None, str]:
    """The server's, unless it is synclab's coordinator, and the nodes' Python."""
    if contender not in peers.REQUIREMENTS:
        return None, sys.executable
    programs = peers.programs_of(contender, run.parent)
    if contender == "torchft":
        return peers.lighthouse(programs, SERVICE, NODES), str(programs / "python")
    return peers.hivemind_bootstrap(programs, SERVICE, run / "bootstrap"), str(programs / "python")


def train(job: dict, run: Path) -> dict:
    """In a process of its own, which leaves the host's network."""
    server, python = commands(job["contender"], run)
    cluster = cluster_of(job)
    limit = int(3 * job["steps"] * STEP_SECONDS + 60)
    ending, faults, zero = run_nodes(
        cluster, server, [python, "-u", JOB], cluster.faults_in_turn(), run, limit
    )
    if ending.code:
        raise RuntimeError(f"It failed or did not end. See {run / 'output.log'}.")
    diaries = read_diaries(run)
    finals = [entry for _, entries in diaries for entry in entries if entry.final]
    seconds = max(entry.time for entry in finals) - zero
    lost = 0.0
    for fault in faults:
        starts = (entries[0].time - zero for node, entries in diaries if node == fault.node)
        back = min((start for start in starts if start > fault.start), default=seconds)
        lost += (min(back, seconds) - fault.start) * TASK["speeds"][fault.node] / sum(TASK["speeds"])
    lateness = max(entry.late / (entry.busy or math.inf) for entry in finals)
    return {"seconds": seconds, "kills": len(faults), "absent_share": lost, "lateness": lateness}


def best_loss(run: Path) -> float:
    models = [torch.load(path) for path in run.glob("weights-*.pt")]
    mean = {name: torch.stack([each[name] for each in models]).mean(0) for name in models[0]}
    return min(held_out_loss(weights, run.parent) for weights in [*models, mean])


def measure(contender: str, options: argparse.Namespace) -> None:
    changes = {key: json.loads(value) for key, value in (each.split("=") for each in options.set)}
    settings = SETTINGS[contender] | changes
    choices = {"contender": contender, "steps": round(options.length * STEPS), "seed": options.seed}
    choices |= {"slowness": options.slowness, "has_faults": options.faults, "is_paced": not options.unpaced}
    run = options.folder / "-".join(map(str, [*choices.values(), *settings.values()]))
    if (run / "outcome.json").exists():
        return
    shutil.rmtree(run, ignore_errors=True)
    run.mkdir()
    job = TASK | choices | settings | {"step_seconds": STEP_SECONDS}
    (run / "job.json").write_text(json.dumps(job | {"windows": str(windows_of(options.folder)["train"])}))
    print(run.name, flush=True)
    child = Child(lambda: train(job, run))
    try:
        succeeded, found = child.outcome()
    finally:
        child.stop()
    if not succeeded:
        sys.exit(found)
    outcome = choices | found | {"settings": settings, "loss": best_loss(run)}
    (run / "outcome.json").write_text(json.dumps(outcome, indent=1))


def table(folder: Path) -> str:
    header = ["", "R", "seed", "steps", "kills", "seconds", "of the ideal", "absent share, s"]
    header += ["perplexity over DDP's", "late", "settings"]
    rows = [header, ["---"] * len(header)]
    for path in sorted(folder.glob("*/outcome.json")):
        run = json.loads(path.read_text())
        excess = math.exp(run["loss"] - loss_of_ddp(run["seed"], TASK["rate"], folder)) - 1
        times = [f"{run['seconds']:.1f}", f"{run['seconds'] / (STEPS * STEP_SECONDS):.3f}"]
        row = [run["contender"], f"{run['slowness']:g}", run["seed"], run["steps"], run["kills"]]
        row += times if run["is_paced"] else ["unpaced", ""]
        row += [f"{run['absent_share']:.1f}", f"{excess:+.2%}", f"{run['lateness']:.1%}"]
        rows.append([*row, " ".join(f"{key}={value}" for key, value in run["settings"].items())])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("contenders", nargs="*", metavar="CONTENDER", help=" ".join(SETTINGS))
    parser.add_argument("--faults", action="store_true")
    parser.add_argument("--length", type=float, default=1.0, help="in DDP's steps")
    parser.add_argument("--slowness", type=float, default=50, help="R")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="values are JSON")
    parser.add_argument("--unpaced", action="store_true")
    parser.add_argument("--folder", type=Path, default=Path("results", "churn_quality"))
    options = parser.parse_args()
    if strangers := set(options.contenders) - set(SETTINGS):
        parser.error(f"There is no contender {min(strangers)!r}. Choose from: {', '.join(SETTINGS)}.")
    options.folder = options.folder.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    # The runs are forked from this process, which threads would not survive.
    torch.set_num_threads(1)
    for contender in options.contenders:
        measure(contender, options)
    print(f"Emulated. The ideal is {STEPS * STEP_SECONDS:.1f} s.\n\n{table(options.folder)}")


if __name__ == "__main__":
    main()
