format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: bed4856bffb95c6a329c9ff043aed32c1b80983a, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 142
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
    search: {first: 1.4, tries: 1}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 61706}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true}
    timing_dependent: true
  cluster:
    name: slowest_first
    nodes: 4
    speeds: [0.25, 0.5, 1.0, 1.0]
    network: {bandwidth: 0.6622 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 8f4940925dca42f2a757eb5320e91fca
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [35840]
    seconds: [137.752]
    bytes_sent: [38691395]
    value: [0.854]
  target_step: 560
  workers:
    compute: [133.423, 132.932, 132.896, 132.82]
    transfer: [2.79327, 2.79327, 2.79327, 2.79327]
    waiting: [0.357729, 0.849093, 0.884853, 0.960778]
  checks: {lateness: 0.00139186, queueing: 0.015584, port_bytes_over_payload: 1.28222}
  quality:
    reached: true
    steps: 560.0
    seconds: 137.752
    obtained: whole
    attempts:
    - {steps: 560, loss: 0.379557, value: 0.854, seconds: 137.752, loss_bound: 0.157103}
    gap: -0.0133594
    ddp_loss: 0.392916
    ddp_value: 0.8498
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 0.8531}
