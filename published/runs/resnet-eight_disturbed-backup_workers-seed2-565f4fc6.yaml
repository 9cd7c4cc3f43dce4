format: 1
revisions: {backup_workers: 1, emulator: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 40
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
  seed: 2
  timing: emulated
result:
  id: 1d91c8a323df41ab8b2464a13c7250a9
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72, 80, 88, 96]
    samples: [992, 1984, 3008, 4032, 5056, 6064, 7040, 8064, 9056, 10048, 11072, 12096]
    seconds: [2.77828, 5.5511, 8.31905, 11.1181, 13.8959, 16.7112, 19.49, 22.2584, 25.0468, 27.8427, 30.6235, 33.3808]
    bytes_sent: [5337886, 10939396, 16510015, 22161873, 27768497, 33248598, 38727752, 44307884, 49785881, 55287479,
      60904347, 66424211]
    value: [0.491, 0.6924, 0.7314, 0.6584, 0.7434, 0.7744, 0.7926, 0.7962, 0.788, 0.7942, 0.792, 0.8152]
  target_step: 96
  workers:
    compute: [9.61187, 14.0435, 9.70506, 18.0632, 16.7646, 16.7518, 32.3188, 32.5389]
    transfer: [0.588293, 0.588293, 0.588293, 0.588293, 0.588293, 0.588293, 0.588293, 0.588293]
    waiting: [23.1807, 18.7491, 23.0875, 14.7294, 16.0279, 16.0408, 0.47372, 0.253638]
  checks: {lateness: 0.0, queueing: 0.0196679, port_bytes_over_payload: 1.02774}
evaluation: {value: 0.8091}
