format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: d3f3f3edb98e47ab8c44c199d588fb3b
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.8057, 5.58365, 8.3904, 11.1617, 13.933, 16.7352, 19.5005, 22.2876, 25.0818]
    bytes_sent: [5544948, 11147163, 16731803, 22334226, 27921626, 33513585, 39114059, 44602441, 50341232]
    value: [0.4744, 0.6336, 0.7124, 0.6828, 0.7632, 0.7638, 0.7944, 0.7684, 0.8042]
  target_step: 72
  workers:
    compute: [6.60849, 6.7144, 6.72493, 12.5325, 12.5513, 12.5054, 24.3932, 24.0911]
    transfer: [0.539539, 0.539539, 0.539539, 0.539539, 0.539539, 0.539539, 0.539539, 0.539539]
    waiting: [17.9338, 17.8279, 17.8174, 12.0098, 11.9909, 12.0368, 0.149073, 0.451202]
  checks: {lateness: 0.0, queueing: 0.0216307, port_bytes_over_payload: 1.02806}
evaluation: {value: 0.7886}
