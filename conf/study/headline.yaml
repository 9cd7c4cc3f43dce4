# The published figures: the time to DDP's quality, for AutoStrategy and the baselines.
# Each baseline that has a setting gets four trials on each cluster and link. auto gets none.
task: transformer
seed: [0, 1, 2]
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published, sparse_loco]
parts:
  - cluster: emulated_mixed
    cluster.network.slowness: [0.5, 5]
    tune: &fast_link
      algorithm.strategy.every: [4, 16, 32, 64]
      algorithm.strategy.rank: [1, 2, 4, 8]
      sparse_loco:
        algorithm.strategy.every: [2, 4]
        algorithm.strategy.density: [0.0625, 0.25]
  - cluster: emulated_mixed
    cluster.network.slowness: 50
    tune: &slow_link
      algorithm.strategy.every: [4, 16, 32, 64]
      algorithm.strategy.rank: [1, 2, 4, 8]
      # These rounds about fill the link. Denser ones make the workers wait.
      sparse_loco:
        algorithm.strategy.every: [3, 4]
        algorithm.strategy.density: [0.0625, 0.075]
        algorithm.strategy.outer_lr: [1.0, 1.2]
  - {cluster: emulated, cluster.network.slowness: 0.5, tune: *fast_link}
  - {cluster: emulated, cluster.network.slowness: 50, tune: *slow_link}
