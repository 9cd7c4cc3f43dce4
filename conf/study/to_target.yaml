# The time to cross a target at a constant rate, for AutoStrategy and stock PyTorch.
seed: [0, 1, 2]
cluster: emulated_mixed
parts:
  - task: fashion_mnist
    algorithm: [auto, single, ddp, torch_powersgd, torch_post_local]
    algorithm.strategy.every: 8
  - task: [kjv_char, resnet]
    algorithm: [auto, single, ddp, torch_post_local]
    algorithm.strategy.every: 8
  - task: fashion_mnist
    cluster: emulated
    algorithm: [auto, ddp, torch_post_local]
