format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.mlp: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 51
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
  timing: emulated
result:
  id: 29cdd3a8b12442dfba3b4adbcc9403b2
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [102400]
    seconds: [35.7137]
    bytes_sent: [43537070]
    value: [0.882]
  target_step: 400
  workers:
    compute: [33.8814, 33.9069, 34.1739, 34.1023]
    transfer: [0.826703, 0.826703, 0.826703, 0.826703]
    waiting: [0.46121, 0.435718, 0.168751, 0.240273]
  checks: {lateness: 0.0, queueing: 0.017822, port_bytes_over_payload: 1.1677}
  quality:
    reached: true
    steps: 400.0
    seconds: 35.7137
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.327978, value: 0.882, seconds: 35.7137, loss_bound: 0.113309}
    gap: -0.00435981
    ddp_loss: 0.332338
    ddp_value: 0.8788
    ideal_seconds: 32.7273
    slowness: 20.0
evaluation: {value: 0.8768}
