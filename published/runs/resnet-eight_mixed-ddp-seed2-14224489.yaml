format: 1
revisions: {emulator: 1, measure: 1, task.resnet: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 30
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
    name: eight_mixed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
  seed: 2
  timing: emulated
result:
  id: c980f4a710e34641bc8dbf31f931d14b
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192]
    seconds: [2.9701, 5.99178, 9.00413, 11.9876, 14.9987, 18.0031, 21.0035, 24.0498]
    bytes_sent: [6323004, 12635706, 18939196, 25239228, 31534738, 37837110, 44134274, 50433618]
    value: [0.4882, 0.6336, 0.7176, 0.678, 0.7292, 0.7642, 0.795, 0.8036]
  target_step: 64
  workers:
    compute: [6.36439, 6.31693, 6.34541, 11.3997, 11.422, 11.3766, 21.7264, 21.6678]
    transfer: [2.19747, 2.19747, 2.19747, 2.19747, 2.19747, 2.19747, 2.19747, 2.19747]
    waiting: [15.4879, 15.5354, 15.5069, 10.4526, 10.4303, 10.4757, 0.125939, 0.184507]
  checks: {lateness: 0.0, queueing: 0.0319662, port_bytes_over_payload: 1.1588}
evaluation: {value: 0.787}
