task: fashion_mnist
cluster: emulated_mixed
algorithm: [single, ddp, torch_powersgd, torch_post_local, auto]
# Post-local SGD's best on this cluster.
algorithm.strategy.every: 8
seed: 0
