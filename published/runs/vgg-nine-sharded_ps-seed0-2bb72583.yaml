format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 48
spec:
  task:
    name: vgg
    model:
      _target_: synclab.lab.tasks.classifiers.VGG
      channels: [8, 16]
      hidden: 128
      optimizer: adam
      lr: 0.003
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
  algorithm:
    name: sharded_ps
    strategy: {_target_: synclab.GradientSyncStrategy, route: sharded_ps, codec: null}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  timing: emulated
result:
  id: 0d1b5953b2554578a3cc3910446c33fd
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80]
    samples: [2304, 4608, 6912, 9216, 11520]
    seconds: [7.06497, 14.1398, 21.1196, 28.1095, 35.0822]
    bytes_sent: [111804061, 223579869, 335307553, 447166878, 558971527]
    value: [0.6262, 0.72, 0.7568, 0.775, 0.8008]
  target_step: 80
  workers:
    compute: [11.9736, 11.9564, 12.0093, 11.8132, 11.9415, 11.8854, 11.9343, 11.8671, 11.8401]
    transfer: [22.1013, 22.1013, 22.1013, 22.1013, 22.1013, 22.1013, 22.1013, 22.1013, 22.1013]
    waiting: [1.0073, 1.02452, 0.971628, 1.16777, 1.03943, 1.09553, 1.04661, 1.11381, 1.14085]
  checks: {lateness: 0.000204102, queueing: 0.0544606, port_bytes_over_payload: 1.03073}
evaluation: {value: 0.7899}
