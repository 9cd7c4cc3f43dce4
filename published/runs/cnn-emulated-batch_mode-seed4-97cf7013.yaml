format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 25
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
  seed: 4
  timing: emulated
result:
  id: c3f0a536cc324451a5968011445a4183
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048]
    seconds: [2.46138, 4.92796, 7.39346, 9.85693, 12.3217, 14.7788, 17.24, 19.7003]
    bytes_sent: [0, 0, 0, 0, 0, 0, 0, 0]
    value: [0.3906, 0.5732, 0.6092, 0.648, 0.6362, 0.6876, 0.6764, 0.729]
  target_step: 128
  workers:
    compute: [19.7]
    transfer: [0.000362285]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00156694}
evaluation: {value: 0.7029}
