format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: aa32e4409466441abed738822fe148dc
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048]
    seconds: [2.5076, 4.97979, 7.45131, 9.91569, 12.3758, 14.8358, 17.2979, 19.7553]
    bytes_sent: [0, 0, 0, 0, 0, 0, 0, 0]
    value: [0.414, 0.4538, 0.595, 0.5674, 0.6346, 0.5882, 0.6876, 0.7222]
  target_step: 128
  workers:
    compute: [19.7545]
    transfer: [0.000739549]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00489592}
evaluation: {value: 0.7112}
