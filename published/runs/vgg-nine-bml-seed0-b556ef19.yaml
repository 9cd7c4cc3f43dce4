format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 17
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
    network: {bandwidth: 13.39 Mbit/s, slowness: 3.0}
  timing: emulated
result:
  id: 9380876c4108440f983e541c5739f271
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [6.73606, 10.0256]
    bytes_sent: [113771280, 170714735]
    value: [0.6262, 0.6574]
  workers:
    compute: [3.7078, 3.71443, 3.60622, 3.71413, 3.66495, 3.70774, 3.67459, 3.68278, 3.65086]
    transfer: [6.0726, 6.0726, 6.0726, 6.0726, 6.0726, 6.0726, 6.0726, 6.0726, 6.0726]
    waiting: [0.245229, 0.2386, 0.346813, 0.238902, 0.288083, 0.245287, 0.278444, 0.270251, 0.302168]
  checks: {lateness: 0.0, queueing: 0.0722596, port_bytes_over_payload: 1.04929}
evaluation: {value: 0.6452}
