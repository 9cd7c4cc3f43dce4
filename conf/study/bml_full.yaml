# The paper's two devices in each server. Its 18 ranks need about 16 cores.
defaults: [bml, _self_]
algorithm: [single_node, ddp, sharded_ps, bml, striped]
seed: [0, 1, 2]
cluster.devices_per_node: 2
task.target: 0.88
task.epochs: 8
