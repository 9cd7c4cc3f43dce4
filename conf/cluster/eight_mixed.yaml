# Eight devices of three types, on a network that is fast for a small model.
launcher: emulated
nodes: 8
speeds: [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25]
network: {bandwidth: 1 Gbit/s}
