format: 1
revisions: {balance: 1, emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 19
spec:
  task:
    name: resnet
    model:
      _target_: synclab.lab.tasks.classifiers.ResNet
      channels: [12, 24]
      stem: 4
      optimizer: adam
      lr: 0.01
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 1024
    step_time: {fixed: 20 ms, per_sample: 5 ms}
  algorithm:
    name: boa
    strategy: {_target_: synclab.BatchOrchestrationStrategy, codec: null}
    timing_dependent: true
  cluster:
    name: eight_mixed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
  seed: 1
  timing: emulated
result:
  id: 2a60f4fe38034f84a96f020e3f910e7e
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.76451, 4.31895, 5.87626, 7.37358, 8.8619, 10.3909, 11.9376, 13.4338, 14.9183]
    bytes_sent: [6616818, 13047478, 19535435, 25932003, 32242633, 38584863, 44897007, 51235045, 57576274]
    value: [0.6298, 0.6394, 0.739, 0.7648, 0.7744, 0.7604, 0.7822, 0.7912, 0.8072]
  target_step: 72
  workers:
    compute: [10.7265, 10.8646, 10.585, 10.8425, 11.0478, 10.5944, 11.0401, 11.2548]
    transfer: [2.4555, 2.4555, 2.4555, 2.4555, 2.4555, 2.4555, 2.4555, 2.4555]
    waiting: [1.73625, 1.59822, 1.87778, 1.62027, 1.41495, 1.86838, 1.42272, 1.20796]
  checks: {lateness: 0.0, queueing: 0.0514431, port_bytes_over_payload: 1.17126}
evaluation: {value: 0.8008}
