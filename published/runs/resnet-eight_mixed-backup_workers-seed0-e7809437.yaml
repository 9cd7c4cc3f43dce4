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
    name: eight_mixed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
  timing: emulated
result:
  id: 15d94a02550142cfbf26e7f6a36d3584
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.7963, 5.559, 8.3479, 11.1624, 13.9444, 16.7238, 19.52, 22.2833, 25.0506]
    bytes_sent: [5479118, 11117098, 16647752, 22290043, 27882137, 33468251, 39107580, 44593022, 50200835]
    value: [0.5704, 0.7136, 0.7282, 0.68, 0.7582, 0.7804, 0.775, 0.7974, 0.8044]
  target_step: 72
  workers:
    compute: [6.74601, 6.79761, 6.7681, 12.516, 12.5622, 12.5568, 24.4381, 24.1517]
    transfer: [0.5028, 0.5028, 0.5028, 0.5028, 0.5028, 0.5028, 0.5028, 0.5028]
    waiting: [17.8018, 17.7502, 17.7797, 12.0318, 11.9855, 11.991, 0.109665, 0.396109]
  checks: {lateness: 0.00129946, queueing: 0.0230384, port_bytes_over_payload: 1.02679}
evaluation: {value: 0.7923}
