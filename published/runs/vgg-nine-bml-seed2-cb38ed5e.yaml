format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 42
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
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: 99abec8ad0f14590a7f48a5b28957496
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96]
    samples: [2304, 4608, 6912, 9216, 11520, 13824]
    seconds: [4.97213, 10.12, 15.2216, 20.0231, 25.1369, 30.1514]
    bytes_sent: [111536442, 223115496, 334644930, 446260537, 557812326, 669344864]
    value: [0.4862, 0.6942, 0.7556, 0.7752, 0.7928, 0.8022]
  target_step: 96
  workers:
    compute: [14.344, 14.2287, 14.149, 14.1489, 14.2537, 14.1735, 14.2732, 14.1598, 14.1797]
    transfer: [14.4848, 14.4848, 14.4848, 14.4848, 14.4848, 14.4848, 14.4848, 14.4848, 14.4848]
    waiting: [1.32257, 1.43794, 1.51755, 1.51766, 1.41289, 1.49308, 1.39335, 1.50682, 1.48687]
  checks: {lateness: 0.00398167, queueing: 0.0940257, port_bytes_over_payload: 1.02852}
evaluation: {value: 0.796}
