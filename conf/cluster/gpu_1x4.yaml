# One node of four GPUs.
launcher: local
nodes: 1
devices_per_node: 4
accelerator: gpu
