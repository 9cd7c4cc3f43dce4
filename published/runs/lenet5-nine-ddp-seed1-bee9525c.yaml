format: 1
revisions: {emulator: 1, measure: 1, task.lenet5: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 58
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
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 1
  timing: emulated
result:
  id: 7ec63efe61124b3990d9ff8b1112615d
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736, 23040]
    seconds: [4.98793, 9.92655, 14.9072, 19.8381, 24.8041, 29.7959, 34.7527, 39.7181, 44.7146, 49.693]
    bytes_sent: [66202084, 132417336, 198614018, 264821692, 331023386, 397209626, 463436698, 529644376, 595836796,
      662041396]
    value: [0.6098, 0.6816, 0.735, 0.7598, 0.7782, 0.7616, 0.7856, 0.7946, 0.7984, 0.8158]
  target_step: 160
  workers:
    compute: [23.7806, 23.7581, 23.7091, 23.7195, 23.7333, 23.6578, 23.5963, 23.7166, 23.7764]
    transfer: [24.6844, 24.6844, 24.6844, 24.6844, 24.6844, 24.6844, 24.6844, 24.6844, 24.6844]
    waiting: [1.22795, 1.25051, 1.29948, 1.28908, 1.27532, 1.35079, 1.41228, 1.29196, 1.23216]
  checks: {lateness: 8.87891e-05, queueing: 0.04132, port_bytes_over_payload: 1.04776}
evaluation: {value: 0.8045}
