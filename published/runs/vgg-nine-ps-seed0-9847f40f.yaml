format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 68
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
    name: ps
    strategy: {_target_: synclab.GradientSyncStrategy, route: ps, codec: null}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 13.39 Mbit/s, slowness: 3.0}
  timing: emulated
result:
  id: af7b5bc303314d94a37efc92ba82321b
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [40.8559, 61.006]
    bytes_sent: [114392970, 172211627]
    value: [0.6266, 0.6562]
  workers:
    compute: [3.94983, 3.76628, 3.6917, 3.6547, 3.72958, 3.70203, 3.63299, 3.70107, 3.75639]
    transfer: [55.805, 55.805, 55.805, 55.805, 55.805, 55.805, 55.805, 55.805, 55.805]
    waiting: [1.25116, 1.43471, 1.50928, 1.54629, 1.4714, 1.49896, 1.568, 1.49992, 1.4446]
  checks: {lateness: 0.00146522, queueing: 0.0485437, port_bytes_over_payload: 1.05849}
evaluation: {value: 0.6453}
