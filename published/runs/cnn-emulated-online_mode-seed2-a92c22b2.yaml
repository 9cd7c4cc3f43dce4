format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 35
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
    nodes: 4
    network: {bandwidth: 1 Gbit/s}
  seed: 2
  timing: emulated
result:
  id: 0dfd9b860a8b4b83803d9772fc56b8c9
  status: ok
  valid: true
  curve:
    step: [64, 128, 192, 256, 320, 384, 448, 512, 576, 640]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560]
    seconds: [2.85091, 5.69441, 8.541, 11.4065, 14.2614, 17.108, 19.9862, 22.8502, 25.7238, 28.5962]
    bytes_sent: [3079634, 6134896, 9181966, 12239688, 15289278, 18340763, 21391049, 24438449, 27487121, 30535139]
    value: [0.3856, 0.5054, 0.5154, 0.5272, 0.5654, 0.5704, 0.6578, 0.693, 0.671, 0.7124]
  target_step: 640
  workers:
    compute: [28.3043, 28.2653, 28.2731, 28.2435]
    transfer: [0.251121, 0.251121, 0.251121, 0.251121]
    waiting: [0.0407947, 0.0797423, 0.071966, 0.10158]
  checks: {lateness: 0.000278263, queueing: 0.0326024, port_bytes_over_payload: 1.03111}
evaluation: {value: 0.694}
