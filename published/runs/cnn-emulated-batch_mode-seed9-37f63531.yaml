format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 0fab7cd0879f5aacf0fb57b1e9bd34fa9cde130d, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 25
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
  seed: 9
  timing: emulated
result:
  id: d09c76f8504d4adfbb7127999bc9dfef
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048]
    seconds: [2.4629, 4.92718, 7.38139, 9.83851, 12.2966, 14.7587, 17.2326, 19.6982]
    bytes_sent: [0, 0, 0, 0, 0, 0, 0, 0]
    value: [0.5112, 0.6108, 0.5742, 0.6132, 0.6368, 0.6856, 0.6882, 0.7346]
  target_step: 128
  workers:
    compute: [19.6976]
    transfer: [0.000547502]
    waiting: [0.0]
  checks: {lateness: 0.0, queueing: 0.00170807}
evaluation: {value: 0.7183}
