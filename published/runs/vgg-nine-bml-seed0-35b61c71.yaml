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
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  timing: emulated
result:
  id: 1875757d2e4141e684f523e20addcc43
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432]
    seconds: [4.77254, 9.53836, 14.2579, 18.9647, 23.6499, 28.2919, 32.9233, 37.6415]
    bytes_sent: [111643896, 223286696, 334934309, 446593273, 558239123, 669908349, 781580649, 893237401]
    value: [0.6262, 0.72, 0.757, 0.7736, 0.7984, 0.7962, 0.7914, 0.834]
  target_step: 128
  workers:
    compute: [18.935, 19.0019, 18.9841, 18.9118, 18.9668, 18.9574, 19.1138, 18.9354, 19.0765]
    transfer: [17.5583, 17.5583, 17.5583, 17.5583, 17.5583, 17.5583, 17.5583, 17.5583, 17.5583]
    waiting: [1.14828, 1.08137, 1.09914, 1.17142, 1.11645, 1.12589, 0.969489, 1.14788, 1.00677]
  checks: {lateness: 0.0, queueing: 0.0519118, port_bytes_over_payload: 1.02942}
evaluation: {value: 0.8259}
