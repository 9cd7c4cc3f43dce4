format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 1
  timing: emulated
result:
  id: 247ed7d2351f48dbbea77b1935187bb4
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [2.46323, 4.92325, 7.38308, 9.84896, 12.3113]
    bytes_sent: [0, 0, 0, 0, 0]
    value: [0.2992, 0.5046, 0.6108, 0.6932, 0.7138]
  target_step: 80
  workers:
    compute: [12.3106]
    transfer: [0.000736345]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00160725}
evaluation: {value: 0.6924}
