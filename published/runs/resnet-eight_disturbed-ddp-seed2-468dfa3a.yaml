format: 1
revisions: {emulator: 1, measure: 1, task.resnet: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 35
spec:
  task:
    name: resnet
    model:
      _target_: synclab.lab.tasks.classifiers.ResNet
      channels: [12, 24]
      stem: 4
      optimizer: adam
      lr: 0.01
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 1024
    step_time: {fixed: 20 ms, per_sample: 5 ms}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: eight_disturbed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
    slowdowns:
    - {device: 1, factor: 0.33, start: 5000 ms, end: 15000 ms}
    stalls: {every: 40000 ms, lasting: 3000 ms, factor: 0.5}
  seed: 2
  timing: emulated
result:
  id: 75facdcf2c0e4c838042642153ef5a1f
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192]
    seconds: [4.40257, 7.41632, 10.4686, 13.4869, 17.2255, 20.8052, 24.468, 28.0785]
    bytes_sent: [6325824, 12635432, 18946036, 25253486, 31557106, 37863028, 44167724, 50467582]
    value: [0.4882, 0.6336, 0.7176, 0.678, 0.7292, 0.7642, 0.795, 0.8036]
  target_step: 64
  workers:
    compute: [6.34096, 10.4874, 6.91425, 12.7382, 11.4308, 11.4192, 23.0886, 24.4484]
    transfer: [2.09493, 2.09493, 2.09493, 2.09493, 2.09493, 2.09493, 2.09493, 2.09493]
    waiting: [19.6426, 15.4963, 19.0694, 13.2454, 14.5528, 14.5644, 2.895, 1.53524]
  checks: {lateness: 0.0, queueing: 0.0245466, port_bytes_over_payload: 1.15942}
evaluation: {value: 0.787}
