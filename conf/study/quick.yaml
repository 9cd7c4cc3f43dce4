task: digits
cluster: emulated
algorithm: [single, ddp, torch_powersgd, powersgd, diloco]
seed: 0
