format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 54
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
  seed: 2
  timing: emulated
result:
  id: b13d73f8168748cd840e3f3299140036
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96]
    samples: [2304, 4608, 6912, 9216, 11520, 13824]
    seconds: [6.97399, 13.9339, 20.9036, 27.8416, 34.7858, 41.7758]
    bytes_sent: [111814448, 223625606, 335451661, 447263734, 559082755, 670909060]
    value: [0.4862, 0.694, 0.7562, 0.775, 0.7926, 0.8032]
  target_step: 96
  workers:
    compute: [14.3212, 14.3136, 14.3374, 14.2872, 14.2086, 14.2917, 14.2875, 14.2865, 14.2685]
    transfer: [26.3858, 26.3858, 26.3858, 26.3858, 26.3858, 26.3858, 26.3858, 26.3858, 26.3858]
    waiting: [1.06878, 1.07636, 1.05264, 1.10279, 1.18138, 1.09833, 1.10248, 1.10351, 1.12147]
  checks: {lateness: 0.0, queueing: 0.0388977, port_bytes_over_payload: 1.0309}
evaluation: {value: 0.7961}
