format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 1
  timing: emulated
result:
  id: 276e02b1ba2d489c8adcd00d01aa6fe0
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [10.5507, 15.8237]
    bytes_sent: [114140535, 171217177]
    value: [0.541, 0.636]
  workers:
    compute: [3.54175, 3.59923, 3.57263, 3.54801, 3.56402, 3.55858, 3.60137, 3.57895, 3.56692]
    transfer: [12.008, 12.008, 12.008, 12.008, 12.008, 12.008, 12.008, 12.008, 12.008]
    waiting: [0.273877, 0.216403, 0.243004, 0.267619, 0.251608, 0.257054, 0.214261, 0.236683, 0.248706]
  checks: {lateness: 0.0, queueing: 0.0403186, port_bytes_over_payload: 1.05237}
evaluation: {value: 0.6242}
