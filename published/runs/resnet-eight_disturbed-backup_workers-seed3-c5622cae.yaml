format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: ade46de3f40751476ee7934b8ab98a5e69c1866f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 32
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
  seed: 3
  timing: emulated
result:
  id: 73b85d2e3f4142e1810d8ea1b346b1af
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.78351, 5.55407, 8.32883, 11.1083, 13.894, 16.6593, 19.441, 22.2189, 24.9884]
    bytes_sent: [5440246, 11000437, 16631829, 22319234, 27906460, 33500761, 39085524, 44673325, 50254050]
    value: [0.5956, 0.6972, 0.7012, 0.744, 0.7638, 0.7352, 0.7488, 0.7816, 0.8032]
  target_step: 72
  workers:
    compute: [6.75176, 11.7205, 6.82243, 12.6351, 12.6122, 12.5443, 24.2404, 24.4751]
    transfer: [0.451001, 0.451001, 0.451001, 0.451001, 0.451001, 0.451001, 0.451001, 0.451001]
    waiting: [17.7857, 12.8169, 17.715, 11.9024, 11.9252, 11.9931, 0.297036, 0.0623126]
  checks: {lateness: 0.0, queueing: 0.0194925, port_bytes_over_payload: 1.0269}
evaluation: {value: 0.7917}
