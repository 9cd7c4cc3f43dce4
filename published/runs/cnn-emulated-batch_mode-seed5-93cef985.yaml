format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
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
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 5
  timing: emulated
result:
  id: b8afebdde28544718e8804cff07c94d5
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072]
    seconds: [0.408023, 0.789797, 1.19927, 1.57898, 1.97297, 2.35882, 2.74959, 3.14227, 3.53049, 3.91255, 4.288,
      4.67347]
    bytes_sent: [7202090, 14373622, 21535896, 28698740, 35866662, 43025822, 50184268, 57344184, 64501808, 71669190,
      78831572, 85990126]
    value: [0.1866, 0.2962, 0.408, 0.5342, 0.5188, 0.573, 0.6148, 0.6102, 0.6264, 0.5634, 0.6936, 0.702]
  target_step: 24
  workers:
    compute: [3.68118, 3.68107, 3.67533, 3.66913, 3.66772, 3.68485, 3.67543, 3.67297]
    transfer: [0.749539, 0.749539, 0.749539, 0.749539, 0.749539, 0.749539, 0.749539, 0.749539]
    waiting: [0.242757, 0.242864, 0.248601, 0.254807, 0.256209, 0.239078, 0.248501, 0.250958]
  checks: {lateness: 0.0, queueing: 0.0743055, port_bytes_over_payload: 1.03651}
evaluation: {value: 0.6886}
