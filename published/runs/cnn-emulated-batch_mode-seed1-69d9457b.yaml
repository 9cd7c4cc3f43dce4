format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 1
  timing: emulated
result:
  id: af2ee71de8214bce82b38675917a8cc6
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840]
    seconds: [0.396676, 0.776824, 1.15618, 1.53007, 1.88604, 2.28025, 2.65734, 3.05599, 3.45068, 3.82394, 4.19907,
      4.58934, 4.96376, 5.36612, 5.73311]
    bytes_sent: [7211390, 14403858, 21589934, 28750156, 35913644, 43080732, 50236226, 57397672, 64569294, 71731088,
      78888568, 86049762, 93218781, 100381919, 107539195]
    value: [0.2576, 0.3652, 0.3574, 0.5414, 0.5538, 0.53, 0.568, 0.5648, 0.586, 0.6342, 0.6766, 0.6776, 0.6938,
      0.6904, 0.7034]
  target_step: 30
  workers:
    compute: [4.58458, 4.60366, 4.60479, 4.58633, 4.55064, 4.50503, 4.55717, 4.59318]
    transfer: [0.847686, 0.847686, 0.847686, 0.847686, 0.847686, 0.847686, 0.847686, 0.847686]
    waiting: [0.30084, 0.281763, 0.280631, 0.29909, 0.334783, 0.380391, 0.328257, 0.292248]
  checks: {lateness: 0.0, queueing: 0.0620469, port_bytes_over_payload: 1.03701}
evaluation: {value: 0.6967}
