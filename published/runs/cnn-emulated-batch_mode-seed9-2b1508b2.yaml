format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 17
spec:
  task:
    name: cnn
    model: {_target_: synclab.lab.tasks.lenet.LeNet, local_gradient: torch, graphed: true, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.7
    epochs: 1
    snapshot_samples: 256
    step_time: {fixed: 34 ms, per_sample: 7.25 ms}
  algorithm:
    name: batch_mode
    strategy: {_target_: synclab.GradientSyncStrategy}
  cluster:
    name: emulated
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 9
  timing: emulated
result:
  id: 46835dc520844d3783d83a1f16132a0b
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840, 4096, 4352]
    seconds: [0.372067, 0.772618, 1.15535, 1.56797, 1.94831, 2.3182, 2.72869, 3.11415, 3.50871, 3.89087, 4.2765,
      4.64845, 5.03079, 5.40514, 5.7965, 6.17337, 6.55669]
    bytes_sent: [7206188, 14391070, 21572128, 28733106, 35894612, 43061400, 50217944, 57375922, 64537512, 71693936,
      78853972, 86008776, 93170658, 100338982, 107499240, 114657518, 121811686]
    value: [0.2608, 0.2692, 0.4248, 0.4282, 0.488, 0.5276, 0.5168, 0.5874, 0.5838, 0.6316, 0.6494, 0.6572, 0.683,
      0.6822, 0.67, 0.6988, 0.7046]
  target_step: 34
  workers:
    compute: [5.17595, 5.17053, 5.1451, 5.18657, 5.19265, 5.20627, 5.18882, 5.1777]
    transfer: [1.03731, 1.03731, 1.03731, 1.03731, 1.03731, 1.03731, 1.03731, 1.03731]
    waiting: [0.343425, 0.348844, 0.374275, 0.332807, 0.326729, 0.313102, 0.330553, 0.341674]
  checks: {lateness: 0.0, queueing: 0.067758, port_bytes_over_payload: 1.03643}
evaluation: {value: 0.6851}
