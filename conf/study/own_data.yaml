# The time to the quality of DDP on the pooled data, where each node keeps data of its own.
task: [kinds_of_text, skewed_labels]
seed: [0, 1, 2]
cluster.network.slowness: 50
algorithm: own_data
parts:
  - {task: kinds_of_text, cluster: emulated}
  # The images' final loss is noisy, so three lengths may all miss the target.
  - {task: skewed_labels, cluster: emulated, task.search: {tries: 5}}
  # The other clusters ask whether the quality is reached at all, so they begin with more steps than DDP's.
  - cluster: slowest_first
    task.search: {first: 1.4, tries: 1}
  - &rebooting
    task: kinds_of_text
    cluster: rebooting
    algorithm.strategy.elastic: true
    task.search: {first: 1.4, tries: 1}
  # While the node is away, so are the labels that only it has, so this one searches on.
  - {<<: *rebooting, task: skewed_labels, task.search: {first: 1.4}}
