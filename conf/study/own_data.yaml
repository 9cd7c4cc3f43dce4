# The time to the quality of DDP on the pooled data, where each node keeps data of its own.
task: [kinds_of_text, skewed_labels]
seed: [0, 1, 2]
cluster.network.slowness: 50
algorithm: own_data
parts:
  - cluster: emulated
  # These two ask whether the quality is reached at all, so each trains once, for longer than DDP.
  - cluster: slowest_first
    task.search: {first: 1.4, tries: 1}
  - cluster: rebooting
    algorithm.strategy.elastic: true
    task.search: {first: 1.4, tries: 1}
