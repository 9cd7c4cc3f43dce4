format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.mlp: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: 00ea3bf2b17b4d21ac778fa96451316e
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [102400]
    seconds: [35.8531]
    bytes_sent: [43837929]
    value: [0.879]
  target_step: 400
  workers:
    compute: [33.9467, 34.2203, 34.0437, 34.1908]
    transfer: [0.871162, 0.871162, 0.871162, 0.871162]
    waiting: [0.527697, 0.254053, 0.430702, 0.283576]
  checks: {lateness: 0.0, queueing: 0.0207689, port_bytes_over_payload: 1.16604}
  quality:
    reached: true
    steps: 400.0
    seconds: 35.8531
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.330456, value: 0.879, seconds: 35.8531, loss_bound: 0.17908}
    gap: -0.00540406
    ddp_loss: 0.33586
    ddp_value: 0.874
    ideal_seconds: 32.7273
    slowness: 20.0
evaluation: {value: 0.8729}
