# This machine as it is: all its GPUs with NCCL, or else up to eight CPU cores with gloo.
launcher: local
nodes: 1
devices_per_node: auto
