format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.resnet_sgd: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 49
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
  timing: emulated
result:
  id: 8831e9873695476cab202c637e389e3e
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [40.1306]
    bytes_sent: [36947072]
    value: [0.857]
  target_step: 400
  workers:
    compute: [37.8895, 37.8151, 38.0235, 37.9151]
    transfer: [1.32975, 1.32975, 1.32975, 1.32975]
    waiting: [0.335825, 0.410214, 0.201828, 0.310184]
  checks: {lateness: 0.0, queueing: 0.0173094, port_bytes_over_payload: 1.22172}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.1306
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.377018, value: 0.857, seconds: 40.1306, loss_bound: 0.333627}
    gap: 0.00620079
    ddp_loss: 0.370817
    ddp_value: 0.859
    ideal_seconds: 35.7818
    slowness: 20.0
evaluation: {value: 0.8524}
