format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.resnet_sgd: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 15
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
  timing: emulated
result:
  id: 5f5ca52e8cd0426b8fcf38aa53fdb664
  status: ok
  valid: true
  curve:
    step: [1380]
    samples: [22080]
    seconds: [90.0012]
    bytes_sent: [0]
    value: [0.8614]
  target_step: 1380
  checks: {lateness: 0.0, queueing: 2.51388e-05}
  quality:
    reached: true
    steps: 1061.42
    seconds: 69.2295
    obtained: unpaced
    attempts:
    - {steps: 507, loss: 0.440386, value: 0.8324, seconds: 33.0816}
    - {steps: 1380, loss: 0.359587, value: 0.8614, seconds: 90.0012}
    - {steps: 1600, loss: 0.357459, value: 0.8652, seconds: 104.345}
    gap: -0.0112296
    ddp_loss: 0.370817
    ddp_value: 0.859
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 0.8532}
