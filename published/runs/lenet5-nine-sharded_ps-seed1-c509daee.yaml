format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 62
spec:
  task:
    name: lenet5
    model: {_target_: synclab.lab.tasks.classifiers.LeNet5, optimizer: adam, lr: 0.003}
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
  id: 89be220b4e2246d2b636bc1770a1f8a2
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736, 23040]
    seconds: [5.19649, 10.3602, 15.5201, 20.6766, 25.8877, 31.1005, 36.5387, 41.8057, 47.0212, 52.1915]
    bytes_sent: [65401698, 130781942, 196164570, 261550324, 326912089, 392295274, 457669371, 523024076, 588391224,
      653763101]
    value: [0.6098, 0.6816, 0.7358, 0.7618, 0.7788, 0.7644, 0.7862, 0.797, 0.798, 0.8098]
  target_step: 160
  workers:
    compute: [23.8898, 23.9666, 23.8368, 23.9395, 23.8418, 23.7924, 23.8109, 23.8956, 23.8575]
    transfer: [26.5879, 26.5879, 26.5879, 26.5879, 26.5879, 26.5879, 26.5879, 26.5879, 26.5879]
    waiting: [1.71374, 1.63702, 1.76676, 1.66409, 1.76178, 1.81116, 1.79266, 1.70803, 1.74612]
  checks: {lateness: 0.000278015, queueing: 0.0507514, port_bytes_over_payload: 1.03466}
evaluation: {value: 0.8025}
