format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: 58eb7aefe16c70537cec1b47699bd714b3cece72, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 22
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
  seed: 4
  timing: emulated
result:
  id: 115a9af45aef49a687a52b81f3dc7946
  status: ok
  valid: true
  curve:
    step: [2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30, 32, 34, 36, 38, 40, 42]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584, 3840, 4096, 4352,
      4608, 4864, 5120, 5376]
    seconds: [0.416259, 0.795537, 1.18311, 1.59111, 1.95221, 2.34782, 2.75681, 3.13739, 3.54596, 3.93288, 4.32565,
      4.7212, 5.08708, 5.52079, 5.92013, 6.30345, 6.703, 7.11083, 7.50197, 7.90047, 8.34608]
    bytes_sent: [7204108, 14373540, 21537884, 28700818, 35860146, 43018154, 50177938, 57342284, 64498114, 71658558,
      78828076, 85987883, 93151762, 100307868, 107484038, 114646780, 121804446, 128963936, 136123144, 143279184,
      150435428]
    value: [0.2222, 0.3722, 0.4526, 0.4824, 0.5492, 0.5262, 0.5476, 0.5846, 0.582, 0.5506, 0.5978, 0.6438, 0.6338,
      0.6394, 0.6784, 0.6596, 0.665, 0.6798, 0.68, 0.6804, 0.7012]
  target_step: 42
  workers:
    compute: [6.43381, 6.44103, 6.42022, 6.42599, 6.36905, 6.39697, 6.39557, 6.50102]
    transfer: [1.44642, 1.44642, 1.44642, 1.44642, 1.44642, 1.44642, 1.44642, 1.44642]
    waiting: [0.465854, 0.458632, 0.479445, 0.473674, 0.530606, 0.502688, 0.50409, 0.398644]
  checks: {lateness: 0.000172778, queueing: 0.065713, port_bytes_over_payload: 1.03639}
evaluation: {value: 0.6923}
