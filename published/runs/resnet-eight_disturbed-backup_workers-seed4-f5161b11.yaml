format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 29
spec:
  task:
    name: resnet
    model:
      _target_: synclab.lab.tasks.classifiers.ResNet
      channels: [12, 24]
      stem: 4
      optimizer: adam
      lr: 0.01
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 1024
    step_time: {fixed: 20 ms, per_sample: 5 ms}
  algorithm:
    name: backup_workers
    strategy: {_target_: synclab.BackupWorkersStrategy, backups: 1, dedicated_node: auto}
    timing_dependent: true
  cluster:
    name: eight_disturbed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
    slowdowns:
    - {device: 1, factor: 0.33, start: 5000 ms, end: 15000 ms}
    stalls: {every: 40000 ms, lasting: 3000 ms, factor: 0.5}
  seed: 4
  timing: emulated
result:
  id: 16c651dad16e4cdc8c09bf71b49d8425
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192]
    seconds: [2.80116, 5.57658, 8.36111, 11.1329, 13.9381, 16.7276, 19.497, 22.2638]
    bytes_sent: [5533021, 11138426, 16723754, 22321544, 27918528, 33507162, 39113300, 44712945]
    value: [0.5702, 0.6144, 0.6046, 0.7204, 0.751, 0.7804, 0.7912, 0.8034]
  target_step: 64
  workers:
    compute: [7.28279, 10.6301, 6.78985, 11.1822, 11.1562, 11.2371, 21.4476, 21.6712]
    transfer: [0.49402, 0.49402, 0.49402, 0.49402, 0.49402, 0.49402, 0.49402, 0.49402]
    waiting: [14.4869, 11.1397, 14.9799, 10.5876, 10.6135, 10.5327, 0.322116, 0.0985405]
  checks: {lateness: 0.0, queueing: 0.0193915, port_bytes_over_payload: 1.02873}
evaluation: {value: 0.7925}
