format: 1
revisions: {emulator: 1, measure: 1, task.resnet: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 34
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
  timing: emulated
result:
  id: 964b2fae6a464def9e4b322880ae020d
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [3.20457, 6.25482, 9.28559, 12.3357, 15.3681, 18.3767, 21.3736, 24.3765, 27.4044]
    bytes_sent: [6322938, 12633392, 18944150, 25251704, 31548720, 37843114, 44137866, 50435188, 56730900]
    value: [0.583, 0.71, 0.7382, 0.7504, 0.7796, 0.7778, 0.7718, 0.7806, 0.8022]
  target_step: 72
  workers:
    compute: [7.16164, 7.10642, 7.12892, 12.8093, 12.8396, 12.8801, 24.4453, 24.3932]
    transfer: [2.80604, 2.80604, 2.80604, 2.80604, 2.80604, 2.80604, 2.80604, 2.80604]
    waiting: [17.4367, 17.492, 17.4695, 11.7891, 11.7588, 11.7183, 0.153052, 0.205191]
  checks: {lateness: 0.0, queueing: 0.0309042, port_bytes_over_payload: 1.1586}
evaluation: {value: 0.7953}
