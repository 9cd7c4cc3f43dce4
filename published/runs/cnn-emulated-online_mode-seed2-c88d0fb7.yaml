format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 73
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
  seed: 2
  timing: emulated
result:
  id: 1080832de4694a97ba00fb367c4ad920
  status: ok
  valid: true
  curve:
    step: [256, 512, 768, 1024, 1280]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [11.6812, 23.4281, 35.2447, 46.762, 58.4267]
    bytes_sent: [0, 0, 0, 0, 0]
    value: [0.4464, 0.5598, 0.6104, 0.6022, 0.7258]
  target_step: 1280
  workers:
    compute: [58.4267]
    transfer: [0.0]
    waiting: [0.0]
  checks: {lateness: 0.000276659, queueing: 0.00413679}
evaluation: {value: 0.718}
