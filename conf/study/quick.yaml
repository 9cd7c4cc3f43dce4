task: digits
cluster: emulated
algorithm: [single, ddp, torch_powersgd, diloco, auto]
seed: 0
