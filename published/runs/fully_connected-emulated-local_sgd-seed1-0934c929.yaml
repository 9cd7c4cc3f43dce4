format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, partition: 1, synchroniser: 1, task.fully_connected: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 40
spec:
  task:
    name: fully_connected
    model:
      _target_: synclab.lab.tasks.classifiers.MLP
      widths: [784, 256, 10]
      optimizer: adam
      lr: 0.001
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 256}
    dataset: fashion_mnist
    partition: {alpha: 1000.0}
    metric: accuracy
    target: 0.87
    epochs: 16
    stop_at_target: false
    snapshot_samples: 16384
    step_time: {fixed: 8 ms, per_sample: 0.11 ms}
  algorithm:
    name: local_sgd
    strategy: {_target_: synclab.ModelAveragingStrategy, every: 32, codec: null}
  cluster: {name: emulated, nodes: 4}
  seed: 1
  timing: emulated
result:
  id: aac23197e5064fc28bc9a5f9e9ee04ce
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672,
      704, 736, 768, 800, 832, 848]
    samples: [32768, 65536, 98304, 131072, 163840, 196608, 229376, 262144, 294912, 327680, 360448, 393216, 425984,
      458752, 491520, 524288, 557056, 589824, 622592, 655360, 688128, 720896, 753664, 786432, 819200, 851968, 868352]
    seconds: [1.41794, 2.81951, 4.23892, 5.65522, 7.04963, 8.45517, 9.85967, 11.2583, 12.66, 14.0541, 15.4442, 16.845,
      18.2447, 19.6105, 20.9874, 22.3576, 23.7351, 25.1236, 26.4923, 27.8795, 29.2471, 30.6247, 32.0037, 33.3791,
      34.77, 36.1547, 36.909]
    bytes_sent: [4947146, 10035324, 15029348, 20065899, 25080363, 30095091, 35107519, 40124383, 45139057, 50154337,
      55149938, 60185776, 65201626, 70216552, 75233119, 80246659, 85261387, 90277358, 95291426, 100305956, 105320430,
      110337195, 115352055, 120366321, 125381511, 130398671, 135432407]
    value: [0.8048, 0.8294, 0.84, 0.8476, 0.8564, 0.8596, 0.8622, 0.8642, 0.8662, 0.8692, 0.8734, 0.8696, 0.8764,
      0.8754, 0.8782, 0.8768, 0.878, 0.8834, 0.8842, 0.883, 0.8808, 0.8834, 0.8838, 0.8854, 0.8866, 0.886, 0.8864]
  target_step: 352
  workers:
    compute: [33.8839, 33.763, 33.8238, 33.7938]
    transfer: [2.96019, 2.96019, 2.96019, 2.96019]
    waiting: [0.0648833, 0.185828, 0.124951, 0.154969]
  checks: {lateness: 0.000623863, queueing: 0.0353676, port_bytes_over_payload: 1.02681}
evaluation: {value: 0.88}
