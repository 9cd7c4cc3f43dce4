format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 20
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
    nodes: 1
    network: {bandwidth: 1 Gbit/s}
  timing: emulated
result:
  id: ac1a192132064c25961a06927ef9c494
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96]
    samples: [256, 512, 768, 1024, 1280, 1536]
    seconds: [2.45555, 4.91946, 7.37695, 9.83986, 12.3021, 14.7609]
    bytes_sent: [0, 0, 0, 0, 0, 0]
    value: [0.3388, 0.5564, 0.6364, 0.688, 0.6498, 0.7034]
  target_step: 96
  workers:
    compute: [14.7605]
    transfer: [0.000455394]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00163439}
evaluation: {value: 0.684}
