# The testbed of BML's paper: nine servers of two GPUs. Put in your own interfaces and bandwidth.
launcher: torchrun
nodes: 9
devices_per_node: 2
accelerator: gpu
network: {topology: bcube, ports: 2, interfaces: [eth0, eth1], bandwidth: 10 Gbit/s}
