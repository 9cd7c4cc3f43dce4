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
    name: eight_mixed
    nodes: 8
    speeds: [1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25]
    network: {bandwidth: 1 Gbit/s}
  seed: 1
  timing: emulated
result:
  id: a98fde8304e6478a93176e608d096608
  status: ok
  valid: true
  curve:
    step: [8, 16, 24, 32, 40, 48, 56, 64]
    samples: [1024, 2048, 3072, 4096, 5120, 6144, 7168, 8192]
    seconds: [3.01426, 6.02521, 8.9539, 11.9263, 14.9166, 17.8899, 20.8588, 23.8366]
    bytes_sent: [6323470, 12631122, 18932698, 25232496, 31532696, 37827280, 44120736, 50411690]
    value: [0.6288, 0.6666, 0.712, 0.7484, 0.7304, 0.777, 0.7706, 0.8006]
  target_step: 64
  workers:
    compute: [6.31833, 6.32834, 6.37496, 11.3883, 11.4392, 11.4344, 21.6261, 21.6564]
    transfer: [2.0331, 2.0331, 2.0331, 2.0331, 2.0331, 2.0331, 2.0331, 2.0331]
    waiting: [15.4852, 15.4752, 15.4285, 10.4152, 10.3643, 10.3691, 0.177442, 0.147152]
  checks: {lateness: 0.0, queueing: 0.027536, port_bytes_over_payload: 1.15817}
evaluation: {value: 0.7952}
