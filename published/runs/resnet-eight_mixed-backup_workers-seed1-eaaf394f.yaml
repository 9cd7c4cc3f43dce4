format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 31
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
  seed: 1
  timing: emulated
result:
  id: 275ac3340375413a8aef4de3625c34be
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.75353, 5.54942, 8.34943, 11.1189, 13.8779, 16.6693, 19.4425, 22.2237, 24.985]
    bytes_sent: [5545119, 11140633, 16774607, 22333015, 27939899, 33534470, 39088543, 44703242, 50276567]
    value: [0.6224, 0.6942, 0.7194, 0.7468, 0.7416, 0.7324, 0.7736, 0.7686, 0.8046]
  target_step: 72
  workers:
    compute: [6.65655, 6.82719, 6.79068, 12.5122, 12.5397, 12.5563, 24.2589, 24.3387]
    transfer: [0.5181, 0.5181, 0.5181, 0.5181, 0.5181, 0.5181, 0.5181, 0.5181]
    waiting: [17.8103, 17.6397, 17.6762, 11.9547, 11.9272, 11.9105, 0.207934, 0.128156]
  checks: {lateness: 0.0, queueing: 0.0180343, port_bytes_over_payload: 1.0293}
evaluation: {value: 0.8007}
