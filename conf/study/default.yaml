task: fashion_mnist
cluster: emulated_mixed
algorithm: [single, ddp, torch_powersgd, torch_post_local, auto]
seed: 0
