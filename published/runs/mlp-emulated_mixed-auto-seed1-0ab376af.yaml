format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.mlp: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 37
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
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 3.209 Mbit/s, slowness: 20.0}
  seed: 1
  timing: emulated
result:
  id: a3d5e95aab31486dbf095d82011ebe7c
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [102400]
    seconds: [35.8809]
    bytes_sent: [43132439]
    value: [0.881]
  target_step: 400
  workers:
    compute: [34.0461, 34.2306, 34.0627, 34.1764]
    transfer: [0.898049, 0.898049, 0.898049, 0.898049]
    waiting: [0.422312, 0.237816, 0.405753, 0.292096]
  checks: {lateness: 0.0, queueing: 0.0233683, port_bytes_over_payload: 1.16643}
  quality:
    reached: true
    steps: 400.0
    seconds: 35.8809
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.330923, value: 0.881, seconds: 35.8809, loss_bound: 0.151571}
    gap: -0.0076153
    ddp_loss: 0.338538
    ddp_value: 0.8756
    ideal_seconds: 32.7273
    slowness: 20.0
evaluation: {value: 0.8758}
