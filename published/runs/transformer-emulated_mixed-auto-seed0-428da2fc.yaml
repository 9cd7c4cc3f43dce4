format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 295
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
    network: {bandwidth: 0.05859 Mbit/s, slowness: 1000.0}
  timing: emulated
result:
  id: 041bc53fe3c24fc4b04824a1a7d5d895
  status: ok
  valid: true
  curve:
    step: [740]
    samples: [23680]
    seconds: [91.448]
    bytes_sent: [2284807]
    value: [5.37615]
  target_step: 740
  workers:
    compute: [72.618, 72.3888, 72.5824, 72.1172]
    transfer: [9.05603, 9.05603, 9.05603, 9.05603]
    waiting: [0.494023, 0.723206, 0.529608, 0.994857]
  checks: {lateness: 0.0, queueing: 0.00512714, port_bytes_over_payload: 1.54723}
  quality:
    reached: true
    steps: 723.991
    seconds: 89.9559
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.9237, value: 6.84624, seconds: 59.7583}
    - {steps: 740, loss: 1.68197, value: 5.37615, seconds: 91.448}
    - {steps: 1200, loss: 1.50771, value: 4.5164, seconds: 139.953}
    gap: 0.00135648
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 1000.0
evaluation: {value: 5.41771}
