format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 35
spec:
  task:
    name: vgg
    model:
      _target_: synclab.lab.tasks.classifiers.VGG
      channels: [8, 16]
      hidden: 128
      optimizer: adam
      lr: 0.003
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    trainer: {limit_train_batches: 24}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
    measured: {batch_size: 16, parameters: 105922}
  algorithm:
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 3.348 Mbit/s, slowness: 12.0}
  timing: emulated
result:
  id: 0b0313de4d1a4634afb5bc19ac2ad2b1
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [18.2744, 27.3006]
    bytes_sent: [115314911, 172998876]
    value: [0.6262, 0.6574]
  workers:
    compute: [3.5955, 3.57585, 3.59507, 3.52996, 3.56962, 3.5324, 3.57485, 3.5303, 3.59415]
    transfer: [23.3773, 23.3773, 23.3773, 23.3773, 23.3773, 23.3773, 23.3773, 23.3773, 23.3773]
    waiting: [0.327794, 0.347444, 0.328232, 0.393334, 0.353681, 0.390894, 0.348452, 0.393002, 0.329151]
  checks: {lateness: 0.00502583, queueing: 0.0472509, port_bytes_over_payload: 1.06332}
evaluation: {value: 0.6452}
