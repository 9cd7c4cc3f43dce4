format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.resnet_sgd: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 42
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
  algorithm:
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 2.144 Mbit/s, slowness: 20.0}
  seed: 1
  timing: emulated
result:
  id: f890b89434ec457d84ba63893dc40d31
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [40.3229]
    bytes_sent: [36979841]
    value: [0.8654]
  target_step: 400
  workers:
    compute: [37.8851, 38.0887, 38.0043, 38.099]
    transfer: [1.38815, 1.38815, 1.38815, 1.38815]
    waiting: [0.471165, 0.267533, 0.351942, 0.257248]
  checks: {lateness: 0.000420178, queueing: 0.0186846, port_bytes_over_payload: 1.2188}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.3229
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.367507, value: 0.8654, seconds: 40.3229, loss_bound: 0.402504}
    gap: -0.01289
    ddp_loss: 0.380397
    ddp_value: 0.8572
    ideal_seconds: 35.7818
    slowness: 20.0
evaluation: {value: 0.8551}
