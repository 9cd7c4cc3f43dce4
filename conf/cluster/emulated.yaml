# Four equal nodes on slow Ethernet.
launcher: emulated
nodes: 4
devices_per_node: 1
network: {topology: switch, ports: 1, bandwidth: 100 Mbit/s, latency: 0 ms}
