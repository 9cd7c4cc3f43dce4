format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ade46de3f40751476ee7934b8ab98a5e69c1866f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 64
spec:
  task:
    name: cnn
    model: {_target_: synclab.lab.tasks.lenet.LeNet, local_gradient: torch, graphed: true, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.7
    epochs: 1
    snapshot_samples: 256
    step_time: {fixed: 34 ms, per_sample: 7.25 ms}
  algorithm:
    name: online_mode
    strategy: {_target_: synclab.ModelAveragingStrategy, every: 32}
    python: 'Trainer(strategy=synclab.ModelAveragingStrategy(every=32))  # with batch_size=1'
    model: {lr: 0.001}
    data: {batch_size: 1}
  cluster:
    name: emulated
    nodes: 1
    network: {bandwidth: 1 Gbit/s}
  seed: 3
  timing: emulated
result:
  id: 9ef4fdc54b2246c7b5bee73b8c60cc4a
  status: ok
  valid: true
  curve:
    step: [256, 512, 768, 1024]
    samples: [256, 512, 768, 1024]
    seconds: [12.2164, 24.1084, 36.2405, 48.444]
    bytes_sent: [0, 0, 0, 0]
    value: [0.5426, 0.5696, 0.5908, 0.7342]
  target_step: 1024
  workers:
    compute: [48.444]
    transfer: [0.0]
    waiting: [0.0]
  checks: {lateness: 0.00201842, queueing: 0.00810779}
evaluation: {value: 0.7093}
