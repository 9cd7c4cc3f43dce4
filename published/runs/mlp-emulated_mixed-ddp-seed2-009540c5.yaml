format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.mlp: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 12
spec:
  task:
    name: mlp
    model:
      _target_: synclab.lab.tasks.classifiers.MLP
      widths: [784, 128, 64, 10]
      optimizer: adam
      lr: 0.02
      warmup: 0.1
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 64}
    dataset: fashion_mnist
    metric: accuracy
    steps: 400
    epochs: 10
    step_time: {fixed: 12 ms, per_sample: 0.75 ms}
    measured: {batch_size: 64, parameters: 109386}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 3.209 Mbit/s, slowness: 20.0}
  seed: 2
  timing: emulated
result:
  id: eb01af3a037c4ee1854b95f319d3340c
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [102400]
    seconds: [784.921]
    bytes_sent: [1050115176]
    value: [0.874]
  target_step: 400
  checks: {lateness: 0.0, queueing: 0.00223765, port_bytes_over_payload: 1.07341}
  quality:
    reached: true
    steps: 400.0
    seconds: 784.921
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 0.33586, value: 0.874, seconds: 784.921}
    gap: 0.0
    ddp_loss: 0.33586
    ddp_value: 0.874
    ideal_seconds: 32.7273
    slowness: 20.0
  workers: {}
evaluation: {value: 0.8689}
