format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: a65138289c4676a3a8cb5def80a6ecbdc1a05268, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 43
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
  seed: 2
  timing: emulated
result:
  id: b6d67c8241f4413b8127c38f31ab1f21
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.5382]
    bytes_sent: [21756634]
    value: [5.06666]
  target_step: 400
  workers:
    compute: [38.0423, 37.9581, 37.98, 38.1291]
    transfer: [1.3417, 1.3417, 1.3417, 1.3417]
    waiting: [0.3679, 0.452081, 0.430193, 0.281136]
  checks: {lateness: 0.000534023, queueing: 0.0234647, port_bytes_over_payload: 1.30308}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.5382
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.62268, value: 5.06666, seconds: 40.5382, loss_bound: 0.0812287}
    gap: -0.0550433
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.10209}
