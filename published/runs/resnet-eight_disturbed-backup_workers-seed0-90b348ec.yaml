format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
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
  timing: emulated
result:
  id: 1c2e4addc36046109ff9d76683ec9103
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3040, 4064, 5088, 6112, 7136, 8160, 9184]
    seconds: [2.76003, 5.55724, 8.37081, 11.1714, 13.9721, 16.7516, 19.5113, 22.2898, 25.0856]
    bytes_sent: [5344410, 11080701, 16517773, 22248842, 27829152, 33366061, 38759893, 44537423, 50118747]
    value: [0.5756, 0.7176, 0.7228, 0.7372, 0.756, 0.7812, 0.7462, 0.7886, 0.806]
  target_step: 72
  workers:
    compute: [7.44182, 12.9762, 7.47965, 12.567, 12.6099, 12.5359, 24.3137, 24.121]
    transfer: [0.486044, 0.486044, 0.486044, 0.486044, 0.486044, 0.486044, 0.486044, 0.486044]
    waiting: [17.1577, 11.6234, 17.1199, 12.0326, 11.9897, 12.0637, 0.285899, 0.478575]
  checks: {lateness: 0.0, queueing: 0.0191964, port_bytes_over_payload: 1.02669}
evaluation: {value: 0.7984}
