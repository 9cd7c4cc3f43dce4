format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 50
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
  seed: 5
  timing: emulated
result:
  id: 7a5b78354c114bf682e239843fd0354f
  status: ok
  valid: true
  curve:
    step: [256, 512, 768]
    samples: [256, 512, 768]
    seconds: [11.6498, 23.9159, 35.5545]
    bytes_sent: [0, 0, 0]
    value: [0.46, 0.6194, 0.709]
  target_step: 768
  workers:
    compute: [35.5545]
    transfer: [0.0]
    waiting: [0.0]
  checks: {lateness: 0.000887475, queueing: 0.00386335}
evaluation: {value: 0.6968}
