format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 23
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
    network: {bandwidth: 13.39 Mbit/s, slowness: 3.0}
  timing: emulated
result:
  id: f9209ac3601b444e9d29ed8a3c55e620
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [10.5725, 15.8295]
    bytes_sent: [114125911, 171173317]
    value: [0.6262, 0.6562]
  workers:
    compute: [3.53498, 3.56449, 3.61062, 3.54914, 3.58157, 3.57805, 3.5742, 3.52817, 3.5263]
    transfer: [11.9928, 11.9928, 11.9928, 11.9928, 11.9928, 11.9928, 11.9928, 11.9928, 11.9928]
    waiting: [0.301772, 0.272257, 0.226131, 0.287612, 0.255178, 0.258698, 0.262555, 0.308581, 0.310454]
  checks: {lateness: 0.0, queueing: 0.061686, port_bytes_over_payload: 1.0521}
evaluation: {value: 0.6445}
