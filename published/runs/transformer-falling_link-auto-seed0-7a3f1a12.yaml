format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 42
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
    name: falling_link
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network:
      bandwidth: 11.72 Mbit/s
      slowness: 5.0
      changes:
      - {factor: 0.1, start: 0.333, end: 0.667}
  timing: emulated
result:
  id: ab5c20953c8a4a92b537eaf862bf9dd7
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.4095]
    bytes_sent: [56933555]
    value: [5.00756]
  target_step: 400
  workers:
    compute: [38.9143, 38.8643, 38.9912, 38.9514]
    transfer: [0.679825, 0.679825, 0.679825, 0.679825]
    waiting: [0.345837, 0.395923, 0.269016, 0.308763]
  checks: {lateness: 0.0, queueing: 0.0239264, port_bytes_over_payload: 1.1244}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.4095
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.61095, value: 5.00756, seconds: 40.4095, loss_bound: 0.0831604}
    gap: -0.0696666
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.0277}
