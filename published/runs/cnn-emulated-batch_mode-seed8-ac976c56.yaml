format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 27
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
  seed: 8
  timing: emulated
result:
  id: bf9466e53da243e48beaa6826cac4702
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072]
    seconds: [0.391519, 0.772263, 1.149, 1.52931, 1.90163, 2.29468, 2.70648, 3.08384, 3.4711, 3.85544, 4.2255, 4.60342]
    bytes_sent: [7211992, 14386908, 21555016, 28715322, 35876234, 43034626, 50194494, 57358610, 64518136, 71676606,
      78840298, 86015014]
    value: [0.3904, 0.3898, 0.4128, 0.5222, 0.5828, 0.6118, 0.529, 0.6364, 0.6528, 0.6866, 0.6788, 0.7006]
  target_step: 24
  workers:
    compute: [3.64079, 3.66871, 3.65543, 3.65384, 3.63357, 3.64849, 3.66959, 3.6989]
    transfer: [0.704847, 0.704847, 0.704847, 0.704847, 0.704847, 0.704847, 0.704847, 0.704847]
    waiting: [0.257783, 0.229862, 0.243148, 0.244736, 0.265008, 0.250081, 0.228984, 0.199676]
  checks: {lateness: 0.0, queueing: 0.0655299, port_bytes_over_payload: 1.03672}
evaluation: {value: 0.688}
