# The CUDA-cluster paper: both modes from one to eight workers, and the three local gradients.
paper: cnn
task: cnn
seed: 0
parts:
  - cluster: emulated
    cluster.nodes: [1, 2, 4, 8]
    cluster.network.bandwidth: [1 Gbit/s, 10 Mbit/s]
    algorithm: [batch_mode, online_mode]
  # An emulated device takes its stated time whatever the kernel, so these run on one real device.
  - cluster: local
    cluster.devices_per_node: 1
    algorithm: [batch_mode, online_mode]
    algorithm.model.local_gradient: [torch, pull, push]
    seed: [0, 1, 2]
