format: 1
revisions: {emulator: 1, measure: 1, task.resnet: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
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
  timing: emulated
result:
  id: 0f7e866dd7ae42ec97f3181697d6b003
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64, 72]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192, 9216]
    seconds: [3.00805, 6.00357, 9.88343, 12.8865, 15.905, 18.8616, 21.8867, 24.8767, 27.9951]
    bytes_sent: [6322352, 12633832, 18943652, 25247542, 31549692, 37848220, 44147810, 50441994, 56741378]
    value: [0.583, 0.71, 0.7382, 0.7504, 0.7796, 0.7778, 0.7718, 0.7806, 0.8022]
  target_step: 72
  workers:
    compute: [7.77113, 13.0309, 7.63513, 12.7927, 12.8141, 13.9118, 24.3442, 24.3233]
    transfer: [2.58312, 2.58312, 2.58312, 2.58312, 2.58312, 2.58312, 2.58312, 2.58312]
    waiting: [17.6408, 12.3811, 17.7768, 12.6192, 12.5978, 11.5001, 1.06773, 1.08866]
  checks: {lateness: 1.39797e-05, queueing: 0.0309894, port_bytes_over_payload: 1.15873}
evaluation: {value: 0.7953}
