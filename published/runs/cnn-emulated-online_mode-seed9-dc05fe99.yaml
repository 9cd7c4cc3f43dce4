format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 72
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
  seed: 9
  timing: emulated
result:
  id: 05b455ec70884a30be0fc1ceb513f4bb
  status: ok
  valid: true
  curve:
    step: [256, 512, 768, 1024, 1280]
    samples: [256, 512, 768, 1024, 1280]
    seconds: [11.7386, 23.3225, 34.7913, 46.2545, 58.0408]
    bytes_sent: [0, 0, 0, 0, 0]
    value: [0.503, 0.5872, 0.6664, 0.6772, 0.7338]
  target_step: 1280
  workers:
    compute: [58.0408]
    transfer: [0.0]
    waiting: [0.0]
  checks: {lateness: 0.000566577, queueing: 0.00236436}
evaluation: {value: 0.7285}
