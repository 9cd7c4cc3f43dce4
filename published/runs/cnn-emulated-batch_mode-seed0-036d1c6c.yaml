format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 14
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
    nodes: 2
    network: {bandwidth: 1 Gbit/s}
  timing: emulated
result:
  id: dff37aeed6aa4ba7bbd83e28f1be665b
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048]
    seconds: [1.25203, 2.50241, 3.75052, 5.00743, 6.25448, 7.50104, 8.75655, 10.0118]
    bytes_sent: [4027706, 8053982, 12075742, 16100909, 20122933, 24146157, 28170057, 32193201]
    value: [0.4444, 0.5172, 0.5536, 0.6104, 0.6628, 0.6632, 0.646, 0.7102]
  target_step: 64
  workers:
    compute: [9.70198, 9.70549]
    transfer: [0.260498, 0.260498]
    waiting: [0.0493291, 0.0458234]
  checks: {lateness: 0.0, queueing: 0.00623794, port_bytes_over_payload: 1.01896}
evaluation: {value: 0.6889}
