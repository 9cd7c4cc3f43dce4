format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 15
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
  seed: 1
  timing: emulated
result:
  id: eb58e750076b4aaab97a7856e698676e
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304]
    seconds: [1.25637, 2.50829, 3.77996, 5.03272, 6.27822, 7.52747, 8.78443, 10.0273, 11.2722]
    bytes_sent: [4032750, 8058944, 12085550, 16109670, 20139028, 24165012, 28188818, 32215364, 36237334]
    value: [0.3554, 0.5308, 0.5806, 0.563, 0.6942, 0.6882, 0.6616, 0.6668, 0.7276]
  target_step: 72
  workers:
    compute: [10.9089, 10.9118]
    transfer: [0.323525, 0.323525]
    waiting: [0.0398196, 0.0368715]
  checks: {lateness: 0.0, queueing: 0.00571015, port_bytes_over_payload: 1.01947}
evaluation: {value: 0.7108}
