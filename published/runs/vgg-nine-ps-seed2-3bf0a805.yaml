format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 67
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
  seed: 2
  timing: emulated
result:
  id: 895c28264f854c03a885c662da39733a
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [40.4493, 60.6418]
    bytes_sent: [114423426, 172280324]
    value: [0.4866, 0.6234]
  workers:
    compute: [3.94032, 3.67479, 3.62594, 3.63732, 3.63059, 3.62919, 3.64737, 3.61951, 3.62554]
    transfer: [55.367, 55.367, 55.367, 55.367, 55.367, 55.367, 55.367, 55.367, 55.367]
    waiting: [1.33454, 1.60008, 1.64892, 1.63755, 1.64427, 1.64568, 1.62749, 1.65536, 1.64933]
  checks: {lateness: 0.0, queueing: 0.0189211, port_bytes_over_payload: 1.05891}
evaluation: {value: 0.621}
