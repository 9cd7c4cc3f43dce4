# Two nodes of four GPUs. Start `synclab train` under torchrun on each.
launcher: torchrun
nodes: 2
devices_per_node: 4
accelerator: gpu
network: {bandwidth: 1 Gbit/s}
