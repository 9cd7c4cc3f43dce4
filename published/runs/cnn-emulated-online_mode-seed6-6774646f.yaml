format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 810c73d0370a2b266e6e2aa6f68d3dc4536006b8, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 52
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
  seed: 6
  timing: emulated
result:
  id: e2caa9ccae0244b9a6ea1c054df792c3
  status: ok
  valid: true
  curve:
    step: [256, 512, 768]
    samples: [256, 512, 768]
    seconds: [12.576, 24.7787, 37.3436]
    bytes_sent: [0, 0, 0]
    value: [0.4968, 0.6022, 0.7186]
  target_step: 768
  workers:
    compute: [37.3436]
    transfer: [0.0]
    waiting: [0.0]
  checks: {lateness: 0.00383415, queueing: 0.0112043}
evaluation: {value: 0.7068}
