# The same on a machine with eight GPUs, to a real target.
paper: cnn
task: cnn
task.target: 0.88
task.epochs: 8
task.snapshot_samples: 8192
cluster: local
cluster.devices_per_node: [1, 2, 4, 8]
algorithm: [batch_mode, online_mode]
algorithm.model.local_gradient: [torch, pull, push]
seed: [0, 1, 2]
