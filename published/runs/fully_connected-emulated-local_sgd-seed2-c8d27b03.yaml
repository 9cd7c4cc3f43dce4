format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, partition: 1, synchroniser: 1, task.fully_connected: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: a9e2bcb7f24948c2b9bf8d5347c1aecd
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672,
      704, 736, 768, 800, 832, 848]
    samples: [32768, 65536, 98304, 131072, 163840, 196608, 229376, 262144, 294912, 327680, 360448, 393216, 425984,
      458752, 491520, 524288, 557056, 589824, 622592, 655360, 688128, 720896, 753664, 786432, 819200, 851968, 868352]
    seconds: [1.41466, 2.81178, 4.21208, 5.60385, 6.984, 8.35171, 9.72974, 11.0964, 12.4731, 13.8457, 15.2149, 16.5997,
      17.9752, 19.3454, 20.7309, 22.1241, 23.4986, 24.8958, 26.3066, 27.7078, 29.1083, 30.5279, 31.9341, 33.3472,
      34.8166, 36.2489, 37.0503]
    bytes_sent: [5020860, 10035456, 15050052, 20064345, 25079271, 30092703, 35106705, 40122674, 45136214, 50151360,
      55167660, 60181596, 65197324, 70211722, 75227769, 80226907, 85253545, 90228317, 95273956, 100284628, 105294736,
      110317474, 115331938, 120341980, 125346474, 130283478, 135383184]
    value: [0.447, 0.725, 0.7334, 0.7726, 0.758, 0.775, 0.7842, 0.7796, 0.7932, 0.7968, 0.7998, 0.7878, 0.7982,
      0.8176, 0.8006, 0.821, 0.8112, 0.8112, 0.8142, 0.8252, 0.822, 0.8358, 0.826, 0.843, 0.816, 0.8232, 0.8282]
  workers:
    compute: [33.944, 33.8879, 33.9094, 33.8622]
    transfer: [3.03174, 3.03174, 3.03174, 3.03174]
    waiting: [0.0745471, 0.130707, 0.109128, 0.156386]
  checks: {lateness: 0.00116139, queueing: 0.0384786, port_bytes_over_payload: 1.02644}
evaluation: {value: 0.8107}
