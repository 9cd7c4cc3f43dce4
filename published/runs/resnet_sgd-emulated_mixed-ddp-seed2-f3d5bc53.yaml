format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.resnet_sgd: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 25
spec:
  task:
    name: resnet_sgd
    model:
      _target_: synclab.lab.tasks.classifiers.ResNet
      channels: [16, 32, 64]
      stem: 4
      optimizer: momentum
      lr: 0.05
      warmup: 0.1
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    steps: 400
    alone: {lr: 0.0125}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 79930}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 2.144 Mbit/s, slowness: 20.0}
  seed: 2
  timing: emulated
result:
  id: 28e0b42e5937454490c6fcbc979c5b31
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [867.674]
    bytes_sent: [767337576]
    value: [0.8638]
  target_step: 400
  checks: {lateness: 0.0, queueing: 0.00171086, port_bytes_over_payload: 1.08095}
  quality:
    reached: true
    steps: 400.0
    seconds: 867.674
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 0.370159, value: 0.8638, seconds: 867.674}
    gap: 0.0
    ddp_loss: 0.370159
    ddp_value: 0.8638
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 0.8571}
