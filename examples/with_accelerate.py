"""Under Accelerate: ``attach`` takes the place of preparing the model and the loader.

torchrun --nproc-per-node 2 examples/with_accelerate.py
"""

import torch
from accelerate import Accelerator
from digits import classifier, held_out_accuracy, training_loader
from torch.nn.functional import cross_entropy

import synclab

accelerator = Accelerator(gradient_accumulation_steps=2, cpu=not torch.cuda.is_available())
model = classifier().to(accelerator.device)
loader = training_loader(batch_size=16)
optimizer = accelerator.prepare(torch.optim.AdamW(model.parameters(), lr=1e-2))

sync = synclab.attach(
    model, optimizer, synclab.algorithms.GradientSync(codec="int8"), scaler=accelerator.scaler
)
for epoch in range(5):
    for pixels, labels in sync.shard(loader):
        with accelerator.accumulate(sync.model):
            with accelerator.autocast():
                loss = cross_entropy(sync.model(pixels.to(accelerator.device)), labels.to(accelerator.device))
            accelerator.backward(loss)
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
    with sync.consensus():
        accelerator.print(f"epoch {epoch}: accuracy {held_out_accuracy(model):.3f}")
sync.finish()
