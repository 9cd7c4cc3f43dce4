format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ade46de3f40751476ee7934b8ab98a5e69c1866f, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 3
  timing: emulated
result:
  id: 067000b15abd4e32a233b8483f9eceb5
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584]
    seconds: [0.404885, 0.797895, 1.1925, 1.60942, 2.02183, 2.42728, 2.82926, 3.20966, 3.60765, 3.99167, 4.37371,
      4.74741, 5.12157, 5.50947]
    bytes_sent: [7206856, 14380734, 21545090, 28706830, 35871078, 43036412, 50192428, 57358820, 64516360, 71677776,
      78837104, 85994248, 93154904, 100321258]
    value: [0.1626, 0.4306, 0.4526, 0.4102, 0.5992, 0.533, 0.628, 0.5972, 0.6168, 0.6194, 0.6258, 0.6994, 0.6722,
      0.7294]
  target_step: 28
  workers:
    compute: [4.24868, 4.29815, 4.26124, 4.22557, 4.28448, 4.3029, 4.27562, 4.26261]
    transfer: [0.948618, 0.948618, 0.948618, 0.948618, 0.948618, 0.948618, 0.948618, 0.948618]
    waiting: [0.312177, 0.262708, 0.29962, 0.335284, 0.276376, 0.257958, 0.285233, 0.298242]
  checks: {lateness: 0.0, queueing: 0.0736167, port_bytes_over_payload: 1.03664}
evaluation: {value: 0.7049}
