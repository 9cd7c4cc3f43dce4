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
  timing: emulated
result:
  id: 38748b794568488bb1729ae10c8d981f
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448, 480, 512, 544, 576, 608, 640, 672,
      704, 736, 768, 800, 832, 848]
    samples: [32768, 65536, 98304, 131072, 163840, 196608, 229376, 262144, 294912, 327680, 360448, 393216, 425984,
      458752, 491520, 524288, 557056, 589824, 622592, 655360, 688128, 720896, 753664, 786432, 819200, 851968, 868352]
    seconds: [1.42817, 2.81147, 4.18855, 5.57797, 6.97462, 8.35654, 9.75216, 11.1364, 12.5229, 13.923, 15.3058,
      16.6897, 18.0675, 19.461, 20.8547, 22.2432, 23.6283, 25.0197, 26.4076, 27.7861, 29.1827, 30.5742, 31.9669,
      33.3617, 34.7441, 36.1336, 36.9045]
    bytes_sent: [5019144, 10033278, 15048072, 20063948, 25078818, 30091896, 35106360, 40122449, 45137705, 50152047,
      55158834, 60182484, 65197608, 70211808, 75228102, 80242104, 85256776, 90271579, 95285362, 100299628, 105314158,
      110330527, 115343947, 120325739, 125371973, 130388209, 135420229]
    value: [0.6606, 0.763, 0.7596, 0.7754, 0.7834, 0.8142, 0.787, 0.8124, 0.797, 0.8162, 0.8002, 0.8184, 0.815,
      0.8172, 0.8264, 0.8226, 0.8332, 0.824, 0.8456, 0.8204, 0.8464, 0.837, 0.8456, 0.8418, 0.8416, 0.8304, 0.8554]
  workers:
    compute: [33.8374, 33.7596, 33.7897, 33.7718]
    transfer: [3.00051, 3.00051, 3.00051, 3.00051]
    waiting: [0.0666525, 0.144437, 0.1143, 0.132186]
  checks: {lateness: 0.000637094, queueing: 0.0376297, port_bytes_over_payload: 1.02672}
evaluation: {value: 0.8464}
