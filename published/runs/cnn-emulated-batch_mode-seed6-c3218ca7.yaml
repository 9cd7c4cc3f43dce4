format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 810c73d0370a2b266e6e2aa6f68d3dc4536006b8, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 19
spec:
  task:
    name: cnn
    model: {_target_: synclab.lab.tasks.lenet.LeNet, local_gradient: torch, graphed: true, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.7
    epochs: 1
    snapshot_samples: 256
    step_time: {fixed: 34 ms, per_sample: 7.25 ms}
  algorithm:
    name: batch_mode
    strategy: {_target_: synclab.GradientSyncStrategy}
  cluster:
    name: emulated
    nodes: 1
    network: {bandwidth: 1 Gbit/s}
  seed: 6
  timing: emulated
result:
  id: 84307c2ca4bf4bd5829cedba1c5bd46a
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [2.59469, 5.12565, 7.64402, 10.2171, 12.7336]
    bytes_sent: [0, 0, 0, 0, 0]
    value: [0.3656, 0.5938, 0.6622, 0.6826, 0.7138]
  target_step: 80
  workers:
    compute: [12.7328]
    transfer: [0.000849574]
    waiting: [0.0]
  checks: {lateness: 3.24225e-05, queueing: 0.00932096}
evaluation: {value: 0.7015}
