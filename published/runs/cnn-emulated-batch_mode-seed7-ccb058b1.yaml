format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 23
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
  seed: 7
  timing: emulated
result:
  id: 1a6d009efc5d4e8aa4d76e03b560412a
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792]
    seconds: [2.45856, 4.92468, 7.37643, 9.83429, 12.2925, 14.7487, 17.2081]
    bytes_sent: [0, 0, 0, 0, 0, 0, 0]
    value: [0.3784, 0.5474, 0.6096, 0.6664, 0.6932, 0.6658, 0.7182]
  target_step: 112
  workers:
    compute: [17.2074]
    transfer: [0.00067277]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00162956}
evaluation: {value: 0.7021}
