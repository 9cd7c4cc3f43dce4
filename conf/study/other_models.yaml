# The headline's race with a convolutional network under SGD, an LSTM, and a fully connected network.
task: [resnet_sgd, lstm, mlp]
seed: [0, 1, 2]
cluster: emulated_mixed
cluster.network.slowness: 20
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published, sparse_loco]
# Each baseline that has a setting gets four trials on each cluster and link. auto gets none.
tune:
  algorithm.strategy.every: [4, 16, 32, 64]
  algorithm.strategy.rank: [1, 2, 4, 8]
  sparse_loco:
    algorithm.strategy.every: [2, 4]
    algorithm.strategy.density: [0.0625, 0.25]
