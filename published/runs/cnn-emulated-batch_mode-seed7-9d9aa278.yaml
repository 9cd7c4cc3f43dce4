format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0095e4b10b4c5c8d26d9d9bd83013bf931b950b9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 18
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
  seed: 7
  timing: emulated
result:
  id: c0658118222e440e95720c3b611cabc4
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840, 4096, 4352,
      4608]
    seconds: [0.422269, 0.820992, 1.20877, 1.5939, 1.96811, 2.35666, 2.74668, 3.14521, 3.52608, 3.90907, 4.28544,
      4.67608, 5.05681, 5.44539, 5.82707, 6.22358, 6.60115, 6.96274]
    bytes_sent: [7211276, 14407626, 21570908, 28733926, 35900918, 43057498, 50225932, 57386304, 64541600, 71710054,
      78871046, 86027032, 93198765, 100367417, 107526151, 114701367, 121869349, 129027555]
    value: [0.3612, 0.2658, 0.3078, 0.5676, 0.5992, 0.6346, 0.6406, 0.595, 0.6284, 0.6206, 0.6036, 0.6764, 0.6698,
      0.669, 0.6878, 0.6922, 0.6742, 0.7108]
  target_step: 36
  workers:
    compute: [5.468, 5.54929, 5.50996, 5.50131, 5.52511, 5.42324, 5.52747, 5.50822]
    transfer: [1.04163, 1.04163, 1.04163, 1.04163, 1.04163, 1.04163, 1.04163, 1.04163]
    waiting: [0.453109, 0.371818, 0.411146, 0.419799, 0.396005, 0.497869, 0.393644, 0.412893]
  checks: {lateness: 0.0, queueing: 0.0676477, port_bytes_over_payload: 1.03678}
evaluation: {value: 0.7084}
