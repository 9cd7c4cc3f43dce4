format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 10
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
    nodes: 4
    network: {bandwidth: 1 Gbit/s}
  seed: 1
  timing: emulated
result:
  id: c3f6b97917e94dddadfe9297c85becf4
  status: ok
  valid: true
  curve:
    step: [4, 8, 12, 16, 20, 24, 28, 32, 36]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304]
    seconds: [0.684404, 1.365, 2.04658, 2.7051, 3.36843, 4.03775, 4.69561, 5.35172, 6.01888]
    bytes_sent: [6120790, 12203144, 18276648, 24346272, 30430662, 36522228, 42596220, 48674385, 54745653]
    value: [0.3144, 0.5394, 0.586, 0.5414, 0.644, 0.607, 0.6184, 0.6562, 0.702]
  target_step: 36
  workers:
    compute: [5.43401, 5.44539, 5.44561, 5.41229]
    transfer: [0.428242, 0.428242, 0.428242, 0.428242]
    waiting: [0.156624, 0.145252, 0.145026, 0.178349]
  checks: {lateness: 0.0, queueing: 0.0319194, port_bytes_over_payload: 1.02665}
evaluation: {value: 0.6842}
