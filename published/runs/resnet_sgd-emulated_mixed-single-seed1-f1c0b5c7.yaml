format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.resnet_sgd: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 9
spec:
  task:
    name: resnet_sgd
    model:
      _target_: synclab.lab.tasks.classifiers.ResNet
      channels: [16, 32, 64]
      stem: 4
      optimizer: momentum
      lr: 0.05
      warmup: 0.1
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    steps: 400
    alone: {lr: 0.0125}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 79930}
  algorithm: {name: single, strategy: null, scope: device, baseline: true, python: Trainer(devices=1)}
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 2.144 Mbit/s, slowness: 20.0}
  seed: 1
  timing: emulated
result:
  id: 0b98ebe154c74e8685d3f7d24ec150e4
  status: ok
  valid: true
  curve:
    step: [1353]
    samples: [21648]
    seconds: [88.2408]
    bytes_sent: [0]
    value: [0.8608]
  target_step: 1353
  checks: {lateness: 0.0, queueing: 2.51388e-05}
  quality:
    reached: true
    steps: 1048.1
    seconds: 68.3612
    obtained: unpaced
    attempts:
    - {steps: 667, loss: 0.425329, value: 0.8404, seconds: 43.5136}
    - {steps: 1353, loss: 0.370582, value: 0.8608, seconds: 88.2408}
    - {steps: 1600, loss: 0.362635, value: 0.8658, seconds: 104.345}
    gap: -0.00981435
    ddp_loss: 0.380397
    ddp_value: 0.8572
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 0.8556}
