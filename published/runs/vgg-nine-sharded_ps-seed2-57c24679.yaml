format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: 05c9283d1c5f42dea27ef74321416267
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [10.5324, 15.7822]
    bytes_sent: [114137303, 171212312]
    value: [0.4862, 0.6252]
  workers:
    compute: [3.56466, 3.596, 3.59644, 3.61457, 3.58421, 3.60671, 3.55634, 3.57852, 3.62018]
    transfer: [11.9327, 11.9327, 11.9327, 11.9327, 11.9327, 11.9327, 11.9327, 11.9327, 11.9327]
    waiting: [0.284857, 0.253523, 0.253082, 0.234946, 0.26531, 0.242806, 0.29318, 0.271003, 0.229342]
  checks: {lateness: 0.0, queueing: 0.0389165, port_bytes_over_payload: 1.05234}
evaluation: {value: 0.6242}
