# Stock DDP. Gains and the ideal are taken from the algorithm of this name.
baseline: true
strategy:
  _target_: pytorch_lightning.strategies.DDPStrategy
python: Trainer(strategy="ddp")
