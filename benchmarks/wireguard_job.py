"""The user's script of benchmarks/wireguard.py: a plain loop, for torchrun. Its argument: FOLDER

Only the length of a step is imposed, as on the emulator's devices. It knows nothing of the network.
"""

import json
import logging
import os
import sys
import time
from pathlib import Path

import torch
from churn_quality import TASK, loss_of
from torch.utils.data import DataLoader, TensorDataset

import synclab
from synclab.lab.cluster.pacing import Pacer
from synclab.lab.tasks.optimizers import OPTIMIZERS, Settings
from synclab.lab.tasks.parts import rate_factor
from synclab.lab.tasks.transformer import Transformer

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
rank = int(os.environ["RANK"])
logging.basicConfig(level=logging.INFO, format=f"%(asctime)s rank {rank}: %(message)s")

torch.manual_seed(job["seed"])
model = Transformer(**TASK["model"])
optimizer = OPTIMIZERS["adamw"](Settings(model, job["rate"], True, 0))
schedule = torch.optim.lr_scheduler.LambdaLR(
    optimizer, lambda step: rate_factor(step, job["steps"], TASK["warmup"])
)
windows = torch.load(job["windows"])
count = job["steps"] * TASK["batch"] * int(os.environ["WORLD_SIZE"])
loader = DataLoader(TensorDataset(windows[torch.randperm(len(windows))[:count]]), TASK["batch"])
pacer = Pacer()
for parameter in model.parameters():
    parameter.register_hook(lambda _: pacer.gradient_ready())

began = time.monotonic()
algorithm = synclab.algorithms.Auto(lossy=True, elastic=job["elastic"])
sync = synclab.attach(model, optimizer, algorithm, schedule)
step_ends = []
for (batch,) in sync.shard(loader):
    seconds = TASK["fixed_seconds"] + TASK["seconds_a_sample"] * len(batch)
    pacer.start_step(seconds * job["stretch"], len(list(model.parameters())))
    optimizer.zero_grad()
    loss_of(sync.model, batch).backward()
    pacer.finish_step()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    schedule.step()
    step_ends.append(time.monotonic())
    if len(step_ends) == job["steps"] // 2:
        (folder / "half-way").touch()
sync.finish()

record = {"began": began, "ended": time.monotonic(), "step_ends": step_ends}
record["lateness"] = pacer.late_seconds / pacer.paced_seconds
(folder / f"rank{rank}.json").write_text(json.dumps(record))
torch.save(model.state_dict(), folder / f"weights{rank}.pt")
