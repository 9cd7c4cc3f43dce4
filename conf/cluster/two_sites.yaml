# Two sites of four equal nodes, with R = 1 inside each and R = 200 between them.
# The devices are slow enough that two cores keep up with a transformer on each.
# The two latencies add up to 148 ms one way, which is a step of the task `transformer` on them.
launcher: emulated
nodes: 8
speeds: [0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4]
network:
  slowness: 1
  sites:
    - {name: east, nodes: [0, 1, 2, 3], slowness: 200, latency: 74 ms}
    - {name: west, nodes: [4, 5, 6, 7], slowness: 200, latency: 74 ms}
