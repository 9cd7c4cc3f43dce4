format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 12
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
  timing: emulated
result:
  id: adb8280f60054a328e39b61683eb57b1
  status: ok
  valid: true
  curve:
    step: [4, 8, 12, 16, 20, 24, 28, 32, 36, 40, 44, 48, 52]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328]
    seconds: [0.668318, 1.34037, 1.99092, 2.66672, 3.31833, 3.968, 4.63983, 5.2818, 5.92444, 6.57839, 7.25155, 7.89609,
      8.53618]
    bytes_sent: [6114836, 12190650, 18261414, 24340598, 30410624, 36490796, 42564642, 48641871, 54717525, 60793429,
      66870887, 72945809, 79028423]
    value: [0.4062, 0.4264, 0.5284, 0.6018, 0.5442, 0.6328, 0.6556, 0.6638, 0.6704, 0.6786, 0.679, 0.6912, 0.7086]
  target_step: 52
  workers:
    compute: [7.85796, 7.84261, 7.83321, 7.83342]
    transfer: [0.514983, 0.514983, 0.514983, 0.514983]
    waiting: [0.163232, 0.178586, 0.187985, 0.187774]
  checks: {lateness: 0.0, queueing: 0.0272827, port_bytes_over_payload: 1.02616}
evaluation: {value: 0.6908}
