"""A loop of your own, with accumulation, clipping, loss scaling, a schedule, validation and checkpoints.

torchrun --nproc-per-node 2 examples/plain_loop.py

Stop it and start it again, and it goes on from the last epoch.
"""

import os
from contextlib import nullcontext
from pathlib import Path

import torch
from digits import classifier, held_out_accuracy, training_loader
from torch.nn.functional import cross_entropy

import synclab

EPOCHS = 5
ACCUMULATE = 2
FOLDER = Path("results", "plain_loop")

on_gpu = torch.cuda.is_available()
device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if on_gpu else torch.device("cpu")
model = classifier().to(device)
loader = training_loader(batch_size=16)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.99)
scaler = torch.amp.GradScaler(device.type)

sync = synclab.attach(model, optimizer, synclab.algorithms.LocalSGD(every=8), scheduler, scaler=scaler)
if FOLDER.exists():
    sync.load(FOLDER)

for epoch in range(sync.epoch, EPOCHS):
    for number, (pixels, labels) in enumerate(sync.shard(loader), start=1):
        ends_step = number % ACCUMULATE == 0
        with nullcontext() if ends_step else sync.no_sync():
            with torch.autocast(device.type, torch.float16, enabled=on_gpu):
                loss = cross_entropy(sync.model(pixels.to(device)), labels.to(device))
            scaler.scale(loss / ACCUMULATE).backward()
        if ends_step:
            scaler.unscale_(optimizer)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            scheduler.step()
            optimizer.zero_grad()
    with sync.consensus():
        if torch.distributed.get_rank() == 0:
            print(f"epoch {epoch}: accuracy {held_out_accuracy(model):.3f}")
    sync.save(FOLDER)
sync.finish()
