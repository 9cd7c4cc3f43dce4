# Two sites of four equal nodes, with R = 1 inside each and R = 200 between them.
# The two latencies add up to 64 ms one way, which is a step of the task `transformer`.
launcher: emulated
nodes: 8
network:
  slowness: 1
  sites:
    - {name: east, nodes: [0, 1, 2, 3], slowness: 200, latency: 32 ms}
    - {name: west, nodes: [4, 5, 6, 7], slowness: 200, latency: 32 ms}
