# The published figures: the time to DDP's quality, for AutoStrategy and the baselines.
task: transformer
seed: [0, 1, 2]
parts:
  - {cluster: emulated_mixed, cluster.network.slowness: [0.5, 5, 50]}
  - {cluster: emulated, cluster.network.slowness: [0.5, 50]}
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published, sparse_loco]
# Each baseline that has a setting gets four trials on each cluster and link. auto gets none.
tune:
  algorithm.strategy.every: [4, 16, 32, 64]
  algorithm.strategy.rank: [1, 2, 4, 8]
  sparse_loco:
    algorithm.strategy.every: [2, 4]
    algorithm.strategy.density: [0.0625, 0.25]
