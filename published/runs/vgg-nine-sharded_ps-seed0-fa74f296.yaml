format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 58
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
    name: sharded_ps
    strategy: {_target_: synclab.GradientSyncStrategy, route: sharded_ps, codec: null}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 3.348 Mbit/s, slowness: 12.0}
  timing: emulated
result:
  id: a463969ab6444e4b84958b94b74e74d3
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [34.246, 51.2226]
    bytes_sent: [116336847, 174497175]
    value: [0.6262, 0.6562]
  workers:
    compute: [3.66413, 3.63194, 3.61345, 3.67142, 3.63987, 3.60579, 3.61316, 3.5903, 3.58579]
    transfer: [47.1599, 47.1599, 47.1599, 47.1599, 47.1599, 47.1599, 47.1599, 47.1599, 47.1599]
    waiting: [0.398583, 0.430774, 0.449265, 0.391288, 0.422839, 0.456925, 0.449547, 0.472409, 0.476925]
  checks: {lateness: 0.00867786, queueing: 0.0204702, port_bytes_over_payload: 1.07253}
evaluation: {value: 0.6445}
