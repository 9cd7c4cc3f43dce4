format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 57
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
  seed: 1
  timing: emulated
result:
  id: 1a1d9d1a4239401ebe71cc0a51167378
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [34.1161, 51.0992]
    bytes_sent: [116356717, 174531696]
    value: [0.541, 0.636]
  workers:
    compute: [3.65485, 3.65111, 3.60823, 3.64638, 3.65706, 3.6106, 3.67912, 3.66439, 3.64802]
    transfer: [47.0792, 47.0792, 47.0792, 47.0792, 47.0792, 47.0792, 47.0792, 47.0792, 47.0792]
    waiting: [0.365166, 0.368904, 0.411787, 0.373636, 0.362961, 0.409416, 0.340897, 0.355631, 0.371993]
  checks: {lateness: 0.0, queueing: 0.00812205, port_bytes_over_payload: 1.07275}
evaluation: {value: 0.6242}
