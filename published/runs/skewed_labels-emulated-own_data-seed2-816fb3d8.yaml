format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 282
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
    search: {tries: 5}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 61706}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 0.9256 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: 5033cb6ec3a74a11a49c8e0a04f00b3a
  status: ok
  valid: true
  curve:
    step: [679]
    samples: [43456]
    seconds: [50.9774]
    bytes_sent: [21648562]
    value: [0.8614]
  target_step: 679
  workers:
    compute: [47.248, 46.9031, 46.671, 46.5395]
    transfer: [1.9043, 1.9043, 1.9043, 1.9043]
    waiting: [0.899622, 1.24448, 1.47661, 1.60811]
  checks: {lateness: 0.000572114, queueing: 0.0637209, port_bytes_over_payload: 1.32993}
  quality:
    reached: true
    steps: 565.031
    seconds: 42.6961
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.403614, value: 0.8478, seconds: 31.0466, loss_bound: 0.137284}
    - {steps: 444, loss: 0.421826, value: 0.842, seconds: 33.9015, loss_bound: 0.0696698}
    - {steps: 679, loss: 0.365218, value: 0.8614, seconds: 50.9774, loss_bound: 0.0229822}
    - {steps: 717, loss: 0.385603, value: 0.8598, seconds: 53.7484, loss_bound: 0.0302987}
    - {steps: 1200, loss: 0.355098, value: 0.8712, seconds: 88.9074, loss_bound: 0.0441496}
    gap: -0.0145347
    ddp_loss: 0.379752
    ddp_value: 0.8558
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 0.8608}
