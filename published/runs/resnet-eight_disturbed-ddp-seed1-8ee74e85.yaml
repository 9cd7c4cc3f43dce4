format: 1
revisions: {emulator: 1, measure: 1, task.resnet: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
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
    name: eight_disturbed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
    slowdowns:
    - {device: 1, factor: 0.33, start: 5000 ms, end: 15000 ms}
    stalls: {every: 40000 ms, lasting: 3000 ms, factor: 0.5}
  seed: 1
  timing: emulated
result:
  id: b8f681774fc64e2c8c91c77e9c7c1080
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192]
    seconds: [3.02155, 6.02289, 9.02566, 12.0335, 15.0139, 18.0124, 21.0029, 24.0249]
    bytes_sent: [6324478, 12639256, 18947568, 25256618, 31563676, 37863614, 44161678, 50460542]
    value: [0.6288, 0.6666, 0.712, 0.7484, 0.7304, 0.777, 0.7706, 0.8006]
  target_step: 64
  workers:
    compute: [6.35725, 10.6011, 6.30386, 12.7389, 11.4765, 11.396, 21.6773, 21.7009]
    transfer: [2.19643, 2.19643, 2.19643, 2.19643, 2.19643, 2.19643, 2.19643, 2.19643]
    waiting: [15.4712, 11.2274, 15.5246, 9.08956, 10.352, 10.4325, 0.151207, 0.127617]
  checks: {lateness: 0.0, queueing: 0.0256157, port_bytes_over_payload: 1.15924}
evaluation: {value: 0.7952}
