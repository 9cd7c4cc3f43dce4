format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, partition: 1, synchroniser: 1, task.fully_connected: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 39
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
  seed: 2
  timing: emulated
result:
  id: 720c18b3dcfe42e3b1f4e1ecbc5e9692
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672,
      704, 736, 768, 800, 832, 848]
    samples: [32768, 65536, 98304, 131072, 163840, 196608, 229376, 262144, 294912, 327680, 360448, 393216, 425984,
      458752, 491520, 524288, 557056, 589824, 622592, 655360, 688128, 720896, 753664, 786432, 819200, 851968, 868352]
    seconds: [1.41381, 2.81543, 4.20332, 5.59507, 6.98697, 8.37699, 9.76084, 11.162, 12.5494, 13.9306, 15.3134,
      16.6992, 18.0753, 19.46, 20.8386, 22.2325, 23.6251, 25.0138, 26.4062, 27.8159, 29.2104, 30.6136, 32.0092,
      33.4114, 34.8227, 36.2211, 36.9815]
    bytes_sent: [4959786, 10035852, 15050316, 20065985, 25035785, 30096583, 35110981, 40127482, 45142276, 50157400,
      55173834, 60188958, 65203168, 70217368, 75233480, 80248802, 85263398, 90277474, 95292778, 100306120, 105320320,
      110335432, 115340578, 120363514, 125378836, 130395594, 135434320]
    value: [0.8034, 0.8294, 0.841, 0.8416, 0.8522, 0.8582, 0.8604, 0.8636, 0.8668, 0.8726, 0.8686, 0.875, 0.8734,
      0.8746, 0.8746, 0.8808, 0.8764, 0.8794, 0.8822, 0.8832, 0.88, 0.8808, 0.886, 0.8858, 0.8866, 0.887, 0.8838]
  target_step: 320
  workers:
    compute: [33.939, 33.8869, 33.9002, 33.9055]
    transfer: [2.9489, 2.9489, 2.9489, 2.9489]
    waiting: [0.0936481, 0.145678, 0.132434, 0.12716]
  checks: {lateness: 0.000786058, queueing: 0.0387024, port_bytes_over_payload: 1.02683}
evaluation: {value: 0.88}
