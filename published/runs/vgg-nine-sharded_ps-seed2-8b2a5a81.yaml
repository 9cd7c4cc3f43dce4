format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: d648e98f8b6640c8b76aa892663050ca
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [34.1141, 51.0988]
    bytes_sent: [116353538, 174516212]
    value: [0.4862, 0.6252]
  workers:
    compute: [3.60838, 3.58596, 3.58272, 3.62251, 3.61391, 3.63584, 3.6165, 3.6231, 3.63191]
    transfer: [47.0652, 47.0652, 47.0652, 47.0652, 47.0652, 47.0652, 47.0652, 47.0652, 47.0652]
    waiting: [0.425194, 0.447612, 0.450849, 0.411058, 0.419655, 0.39773, 0.417065, 0.410465, 0.401663]
  checks: {lateness: 0.00256361, queueing: 0.0145345, port_bytes_over_payload: 1.07265}
evaluation: {value: 0.6242}
