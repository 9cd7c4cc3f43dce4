format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 74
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
  seed: 1
  timing: emulated
result:
  id: c957639d4abb40ad936a206288299f89
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736]
    seconds: [6.95126, 13.9115, 20.8298, 27.7579, 34.6932, 41.6507, 48.5954, 55.5384, 62.4962]
    bytes_sent: [111818640, 223633628, 335451617, 447272561, 559097126, 670921216, 782735132, 894553362, 1006366542]
    value: [0.541, 0.6968, 0.7192, 0.7578, 0.782, 0.7862, 0.7552, 0.7962, 0.8018]
  target_step: 144
  workers:
    compute: [21.4334, 21.5075, 21.4374, 21.4743, 21.404, 21.4114, 21.3804, 21.4096, 21.4049]
    transfer: [39.5066, 39.5066, 39.5066, 39.5066, 39.5066, 39.5066, 39.5066, 39.5066, 39.5066]
    waiting: [1.55623, 1.4821, 1.55224, 1.51532, 1.58563, 1.57823, 1.60917, 1.58002, 1.5847]
  checks: {lateness: 0.0, queueing: 0.0362546, port_bytes_over_payload: 1.03092}
evaluation: {value: 0.7894}
