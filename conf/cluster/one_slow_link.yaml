# Four equal nodes. Three have links of R = 5, and the last has one that is forty times as slow.
launcher: emulated
nodes: 4
network:
  slowness: 5
  sites:
    - {name: home, nodes: [3], slowness: 200}
