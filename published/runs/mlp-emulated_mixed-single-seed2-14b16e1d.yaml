format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.mlp: 1}
environment: {commit.synclab: 0f45979c701bcf061f2c02285f208dd0694abd05, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 10
spec:
  task:
    name: mlp
    model:
      _target_: synclab.lab.tasks.classifiers.MLP
      widths: [784, 128, 64, 10]
      optimizer: adam
      lr: 0.02
      warmup: 0.1
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 64}
    dataset: fashion_mnist
    metric: accuracy
    steps: 400
    epochs: 10
    step_time: {fixed: 12 ms, per_sample: 0.75 ms}
    measured: {batch_size: 64, parameters: 109386}
  algorithm: {name: single, strategy: null, scope: device, baseline: true, python: Trainer(devices=1)}
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 3.209 Mbit/s, slowness: 20.0}
  seed: 2
  timing: emulated
result:
  id: 3be55844ffbc4db18b711eba39098b56
  status: ok
  valid: true
  curve:
    step: [4800]
    samples: [307200]
    seconds: [294.508]
    bytes_sent: [0]
    value: [0.8694]
  checks: {lateness: 0.0, queueing: 0.000974483}
  quality:
    reached: false
    steps: 4800.0
    seconds: 294.508
    obtained: unpaced
    attempts:
    - {steps: 1600, loss: 0.361747, value: 0.8652, seconds: 98.1877}
    - {steps: 1792, loss: 0.364161, value: 0.8644, seconds: 109.967}
    - {steps: 4800, loss: 0.363577, value: 0.8694, seconds: 294.508}
    gap: 0.0277171
    ddp_loss: 0.33586
    ddp_value: 0.874
    ideal_seconds: 32.7273
    slowness: 20.0
  workers: {}
evaluation: {value: 0.8643}
