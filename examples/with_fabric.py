"""Under Lightning Fabric: ``attach`` takes the place of ``setup_module`` and ``setup_dataloaders``.

torchrun --nproc-per-node 2 examples/with_fabric.py
"""

import os

from digits import classifier, held_out_accuracy, training_loader
from lightning_fabric import Fabric
from torch.nn.functional import cross_entropy
from torch.optim import AdamW

import synclab

fabric = Fabric(strategy="ddp", devices=int(os.environ.get("LOCAL_WORLD_SIZE", 2)))
fabric.launch()
model = fabric.to_device(classifier())
loader = training_loader(batch_size=32)
optimizer = fabric.setup_optimizers(AdamW(model.parameters(), lr=1e-2))

sync = synclab.attach(model, optimizer, synclab.algorithms.Auto(lossy=True))
for epoch in range(5):
    for batch in sync.shard(loader):
        pixels, labels = fabric.to_device(batch)
        with fabric.autocast():
            loss = cross_entropy(sync.model(pixels), labels)
        fabric.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
    with sync.consensus():
        fabric.print(f"epoch {epoch}: accuracy {held_out_accuracy(model):.3f}")
sync.finish()
