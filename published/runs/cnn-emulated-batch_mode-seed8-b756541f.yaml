format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 17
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
  seed: 8
  timing: emulated
result:
  id: 4ce7bfec402e47eab1020f19c45a3b26
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [2.46156, 4.93229, 7.39978, 9.86236, 12.3235]
    bytes_sent: [0, 0, 0, 0, 0]
    value: [0.4858, 0.4892, 0.6278, 0.631, 0.7046]
  target_step: 80
  workers:
    compute: [12.3228]
    transfer: [0.000622243]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00139691}
evaluation: {value: 0.6842}
