format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, partition: 1, synchroniser: 1, task.fully_connected: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
    partition: {alpha: 0.3}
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
  id: 23d26ab8fd454378976f40ecbd355263
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672,
      704, 736, 768, 800, 832, 848]
    samples: [32768, 65536, 98304, 131072, 163840, 196608, 229376, 262144, 294912, 327680, 360448, 393216, 425984,
      458752, 491520, 524288, 557056, 589824, 622592, 655360, 688128, 720896, 753664, 786432, 819200, 851968, 868352]
    seconds: [1.42002, 2.80222, 4.20352, 5.58434, 6.99437, 8.3845, 9.76246, 11.1437, 12.5387, 13.938, 15.3284, 16.7134,
      18.0948, 19.4803, 20.8658, 22.2569, 23.6397, 25.0184, 26.3924, 27.7665, 29.1594, 30.5379, 31.9286, 33.3186,
      34.7145, 36.0859, 36.8393]
    bytes_sent: [5021454, 10035126, 15023136, 20066389, 25083249, 30097917, 35114041, 40130064, 45144594, 50160124,
      55177086, 60191956, 65206838, 70221896, 75238528, 80253322, 85247718, 90284047, 95300467, 100315129, 105330055,
      110346884, 115362470, 120377000, 125371396, 130409952, 135443820]
    value: [0.6754, 0.7826, 0.7864, 0.7976, 0.813, 0.7832, 0.816, 0.783, 0.8268, 0.7892, 0.8382, 0.8092, 0.8368,
      0.8264, 0.8452, 0.8168, 0.852, 0.8114, 0.8584, 0.8144, 0.8468, 0.8248, 0.859, 0.8348, 0.8632, 0.8548, 0.863]
  workers:
    compute: [33.7735, 33.7235, 33.7262, 33.7071]
    transfer: [2.96309, 2.96309, 2.96309, 2.96309]
    waiting: [0.102729, 0.15269, 0.149977, 0.169081]
  checks: {lateness: 0.000931215, queueing: 0.0349859, port_bytes_over_payload: 1.0269}
evaluation: {value: 0.8558}
