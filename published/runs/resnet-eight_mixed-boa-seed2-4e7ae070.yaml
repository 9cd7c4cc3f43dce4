format: 1
revisions: {balance: 1, emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.resnet: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 20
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
  seed: 2
  timing: emulated
result:
  id: 9d6daba2633b4a5b85aaca99eec4d163
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [2.77657, 4.27438, 5.78727, 7.3063, 8.78971, 10.2837, 11.8145, 13.2596, 14.8224]
    bytes_sent: [6625306, 13031162, 19549550, 25891338, 32238464, 38556127, 44900381, 51209829, 57544750]
    value: [0.5342, 0.6608, 0.7146, 0.7582, 0.7668, 0.7546, 0.7836, 0.7826, 0.8004]
  target_step: 72
  workers:
    compute: [10.6174, 10.3788, 10.7376, 11.0583, 11.0753, 11.0911, 11.2793, 11.2217]
    transfer: [2.39351, 2.39351, 2.39351, 2.39351, 2.39351, 2.39351, 2.39351, 2.39351]
    waiting: [1.81143, 2.0501, 1.69129, 1.37056, 1.35357, 1.33781, 1.1496, 1.20718]
  checks: {lateness: 0.00181207, queueing: 0.0485782, port_bytes_over_payload: 1.17126}
evaluation: {value: 0.7845}
