format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 22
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
  seed: 5
  timing: emulated
result:
  id: 58c6a43c7dc24a7a9ade52d789566bf8
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792]
    seconds: [2.46686, 4.92727, 7.38418, 9.85192, 12.3171, 14.7762, 17.2315]
    bytes_sent: [0, 0, 0, 0, 0, 0, 0]
    value: [0.3438, 0.5264, 0.6538, 0.6486, 0.6652, 0.6766, 0.7336]
  target_step: 112
  workers:
    compute: [17.2309]
    transfer: [0.000595763]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00168599}
evaluation: {value: 0.7172}
