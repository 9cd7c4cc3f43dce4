format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 46
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adamw, lr: 0.01, warmup: 0.1}
    data: {_target_: synclab.lab.tasks.texts.KingJamesBible, unit: character, vocabulary_size: 64, window: 32, batch_size: 8,
      val_tokens: 32768, test_tokens: 65536}
    dataset: king_james_bible
    metric: perplexity
    higher_is_better: false
    steps: 400
    alone: {lr: 0.005}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 7 ms}
    measured: {batch_size: 8, parameters: 109184}
  algorithm:
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 549745d9c56d4fd5a1edd23a79118f26
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [43.1708]
    bytes_sent: [22622223]
    value: [5.14729]
  target_step: 400
  workers:
    compute: [38.7386, 38.7552, 38.6904, 39.3174]
    transfer: [2.10729, 2.10729, 2.10729, 2.10729]
    waiting: [1.41431, 1.39766, 1.46254, 0.83555]
  checks: {lateness: 0.00722507, queueing: 0.0699401, port_bytes_over_payload: 1.3046}
  quality:
    reached: true
    steps: 400.0
    seconds: 43.1708
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.63847, value: 5.14729, seconds: 43.1708, loss_bound: 0.0916653}
    gap: -0.0421454
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.16265}
