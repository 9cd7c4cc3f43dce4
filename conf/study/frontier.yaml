# The headline's race on more nodes, on slower links, with latency, and on links that change.
task: transformer
seed: [0, 1, 2]
cluster: emulated_mixed
cluster.network.slowness: 50
algorithm: [auto, single]
parts:
  - cluster: [eight_slow, sixteen_slow]
  - cluster.network.slowness: [200, 1000]
  # A balanced step each way, beside the same links without latency.
  - cluster.network.latency: [0 ms, 90 ms]
  - cluster: falling_link
    cluster.network.slowness: 5
