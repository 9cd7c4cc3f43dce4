format: 1
revisions: {auto: 1, balance: 1, elastic: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1,
  partial_averaging: 1, partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 117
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
  seed: 1
  timing: emulated
result:
  id: 3415281d4ef64ca7a30c4fcb8d829ab6
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [26880]
    seconds: [45.4305]
    bytes_sent: [16591439]
    value: [0.8668]
  target_step: 560
  workers:
    compute: [0.0, 35.6523, 35.7272, 35.713]
    transfer: [0.659403, 4.40158, 4.40158, 4.40158]
    waiting: [43.9559, 4.56144, 4.48659, 4.50071]
  checks: {lateness: 0.00330666}
  quality:
    reached: true
    steps: 462.598
    seconds: 38.0111
    obtained: whole
    attempts:
    - {steps: 457, loss: 0.390153, value: 0.8528, seconds: 37.5846}
    - {steps: 560, loss: 0.352792, value: 0.8668, seconds: 45.4305}
    gap: -0.0251731
    ddp_loss: 0.377965
    ddp_value: 0.8562
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 0.8634}
