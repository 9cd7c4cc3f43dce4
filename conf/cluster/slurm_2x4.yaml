# Two nodes of four GPUs, from SLURM. Add your partition and account beside the time limit.
launcher: slurm
nodes: 2
devices_per_node: 4
slurm: {time_limit: 1 h}
