format: 1
revisions: {auto: 1, balance: 1, elastic: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1,
  partial_averaging: 1, partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: bed4856bffb95c6a329c9ff043aed32c1b80983a, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 125
spec:
  task:
    name: skewed_labels
    model: {_target_: synclab.lab.tasks.classifiers.LeNet5, optimizer: adam, lr: 0.01, warmup: 0.1}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    partition:
      alpha: 0.3
      amounts: [4.0, 2.0, 1.0, 1.0]
    metric: accuracy
    steps: 400
    search: {first: 1.4}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 61706}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true, elastic: true}
    timing_dependent: true
  cluster:
    name: rebooting
    nodes: 4
    network: {bandwidth: 0.9256 Mbit/s, slowness: 50.0}
    faults:
    - {node: 0, start: 8000 ms, end: 13000 ms}
    coordinator: true
  timing: emulated
result:
  id: 3f5053dea8d84f96a685e7b0b1556f5e
  status: ok
  valid: true
  curve:
    step: [587]
    samples: [28176]
    seconds: [48.3087]
    bytes_sent: [13782938]
    value: [0.849]
  target_step: 587
  workers:
    compute: [0.0, 36.6123, 37.4615, 38.2276]
    transfer: [0.592601, 4.61163, 4.61163, 4.61163]
    waiting: [46.7416, 6.11031, 5.26113, 4.495]
  checks: {lateness: 0.00647574}
  quality:
    reached: true
    steps: 562.061
    seconds: 48.3397
    obtained: whole
    attempts:
    - {steps: 560, loss: 0.40406, value: 0.8444, seconds: 48.3422}
    - {steps: 587, loss: 0.38876, value: 0.849, seconds: 48.3087}
    gap: -0.00415665
    ddp_loss: 0.392916
    ddp_value: 0.8498
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 0.8492}
