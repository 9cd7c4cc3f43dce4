task: fashion_mnist
cluster: emulated
algorithm: [single, ddp, torch_powersgd, torch_post_local, powersgd, diloco, one_shot]
seed: 0
