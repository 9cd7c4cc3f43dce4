format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.shakespeare: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 459
spec:
  task:
    name: shakespeare
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 65, window: 64, width: 128, layers: 4,
      heads: 4, tied: true, bias: false, deviation: 0.02, optimizer: nanogpt_adamw, lr: 0.001, warmup: 0.05, floor: 0.1}
    data: {_target_: synclab.lab.tasks.texts.TinyShakespeare, unit: character, vocabulary_size: 65, window: 64,
      batch_size: 3}
    dataset: tiny_shakespeare
    metric: loss
    higher_is_better: false
    steps: 2000
    search: {first: 0.9}
    epochs: 10
    step_time: {fixed: 20 ms, per_sample: 30 ms}
    measured: {batch_size: 3, parameters: 804096}
  algorithm:
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 5.115 Mbit/s, slowness: 50.0, latency: 150 ms}
  seed: 2
  timing: emulated
result:
  id: e38b8591fa9142028b19004788261764
  status: ok
  valid: true
  curve:
    step: [1800]
    samples: [21600]
    seconds: [334.357]
    bytes_sent: [521474313]
    value: [1.87545]
  target_step: 1800
  workers:
    compute: [318.491, 315.565, 314.301, 314.765]
    transfer: [6.93324, 6.93324, 6.93324, 6.93324]
    waiting: [2.12936, 5.05547, 6.32001, 5.85627]
  checks: {lateness: 8.8553e-05, queueing: 0.0317441, port_bytes_over_payload: 1.09249}
  quality:
    reached: true
    steps: 1800.0
    seconds: 334.357
    obtained: whole
    attempts:
    - {steps: 1800, loss: 1.87545, value: 1.87545, seconds: 334.357, loss_bound: 0.0350188}
    gap: -0.0412443
    ddp_loss: 1.91669
    ddp_value: 1.91669
    ideal_seconds: 301.818
    slowness: 50.0
evaluation: {value: 1.87545}
