format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, partition: 1, synchroniser: 1, task.fully_connected: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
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
  timing: emulated
result:
  id: a427592ec1e14bb1ae5761f9d247ca72
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672,
      704, 736, 768, 800, 832, 848]
    samples: [32768, 65536, 98304, 131072, 163840, 196608, 229376, 262144, 294912, 327680, 360448, 393216, 425984,
      458752, 491520, 524288, 557056, 589824, 622592, 655360, 688128, 720896, 753664, 786432, 819200, 851968, 868352]
    seconds: [1.40344, 2.79831, 4.19293, 5.57365, 6.95185, 8.35651, 9.75562, 11.1474, 12.5438, 13.9375, 15.3274,
      16.725, 18.125, 19.5222, 20.9156, 22.3176, 23.7197, 25.1207, 26.5163, 27.9114, 29.3135, 30.7073, 32.1069,
      33.5124, 34.9157, 36.3087, 37.076]
    bytes_sent: [5020530, 10034730, 15044970, 20060715, 25075123, 30090181, 35104117, 40120402, 45135328, 50150188,
      55166293, 60179833, 65195375, 70188715, 75226268, 80240930, 85221432, 90266888, 95281220, 100299684, 105312894,
      110328387, 115341993, 120356853, 125370921, 130387353, 135420429]
    value: [0.8098, 0.8314, 0.8408, 0.8494, 0.8524, 0.8572, 0.863, 0.8626, 0.87, 0.8686, 0.8714, 0.8704, 0.8752,
      0.8774, 0.8796, 0.8814, 0.88, 0.884, 0.8812, 0.884, 0.8822, 0.8842, 0.8826, 0.8838, 0.8842, 0.8884, 0.8866]
  target_step: 288
  workers:
    compute: [33.9837, 33.9718, 33.9644, 33.9893]
    transfer: [2.98962, 2.98962, 2.98962, 2.98962]
    waiting: [0.102623, 0.114548, 0.12191, 0.0970408]
  checks: {lateness: 0.000982182, queueing: 0.0404499, port_bytes_over_payload: 1.02672}
evaluation: {value: 0.8807}
