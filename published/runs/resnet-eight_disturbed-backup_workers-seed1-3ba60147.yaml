format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 1
  timing: emulated
result:
  id: 409457a625b241be8ebd064275153a7e
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.8169, 5.58086, 8.36819, 11.1297, 13.9164, 16.7272, 19.5062, 22.2968, 25.0604]
    bytes_sent: [5588652, 11137304, 16729695, 22144484, 27875788, 33569710, 39004042, 44683429, 50270067]
    value: [0.6224, 0.6942, 0.7194, 0.7476, 0.7184, 0.7652, 0.7766, 0.7818, 0.813]
  target_step: 72
  workers:
    compute: [6.82883, 11.3993, 6.86181, 14.0586, 12.6588, 12.626, 24.437, 24.1995]
    transfer: [0.534405, 0.534405, 0.534405, 0.534405, 0.534405, 0.534405, 0.534405, 0.534405]
    waiting: [17.6971, 13.1267, 17.6641, 10.4674, 11.8671, 11.8999, 0.0889513, 0.32646]
  checks: {lateness: 0.0, queueing: 0.0161863, port_bytes_over_payload: 1.02739}
evaluation: {value: 0.8066}
