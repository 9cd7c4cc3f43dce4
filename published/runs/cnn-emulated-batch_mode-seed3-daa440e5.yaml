format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ade46de3f40751476ee7934b8ab98a5e69c1866f, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 3
  timing: emulated
result:
  id: f9331d72a4d7421e9c18ff15d8812ff8
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792]
    seconds: [2.46227, 4.93189, 7.39565, 9.85779, 12.3186, 14.78, 17.2405]
    bytes_sent: [0, 0, 0, 0, 0, 0, 0]
    value: [0.4494, 0.5734, 0.611, 0.6314, 0.6866, 0.6816, 0.7288]
  target_step: 112
  workers:
    compute: [17.2397]
    transfer: [0.000789185]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00186053}
evaluation: {value: 0.7083}
