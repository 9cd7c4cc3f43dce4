format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 66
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
  seed: 1
  timing: emulated
result:
  id: ba3dc41e612f4a63a68c51f8c4114619
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [40.3432, 60.2529]
    bytes_sent: [114425459, 172302242]
    value: [0.541, 0.636]
  workers:
    compute: [3.91174, 3.6293, 3.71262, 3.66011, 3.62695, 3.64166, 3.6215, 3.62385, 3.63628]
    transfer: [55.0007, 55.0007, 55.0007, 55.0007, 55.0007, 55.0007, 55.0007, 55.0007, 55.0007]
    waiting: [1.34043, 1.62287, 1.53955, 1.59206, 1.62522, 1.61051, 1.63067, 1.62832, 1.61589]
  checks: {lateness: 0.0, queueing: 0.0149093, port_bytes_over_payload: 1.05904}
evaluation: {value: 0.6241}
