format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.resnet_sgd: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 14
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
  seed: 2
  timing: emulated
result:
  id: fae576b595704164aadfa37965e1ae30
  status: ok
  valid: true
  curve:
    step: [1343]
    samples: [21488]
    seconds: [87.5888]
    bytes_sent: [0]
    value: [0.8678]
  target_step: 1343
  checks: {lateness: 0.0, queueing: 2.51388e-05}
  quality:
    reached: true
    steps: 947.054
    seconds: 61.7731
    obtained: unpaced
    attempts:
    - {steps: 675, loss: 0.399964, value: 0.8484, seconds: 44.0352}
    - {steps: 1343, loss: 0.35963, value: 0.8678, seconds: 87.5888}
    - {steps: 1600, loss: 0.350755, value: 0.8656, seconds: 104.345}
    gap: -0.0105292
    ddp_loss: 0.370159
    ddp_value: 0.8638
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 0.8573}
