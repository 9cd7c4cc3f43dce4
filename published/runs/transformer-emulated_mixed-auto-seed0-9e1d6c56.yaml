format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 68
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
    search: {first: 0.75}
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
  id: c357b8c6812744f2b49960c3c75b938b
  status: ok
  valid: true
  curve:
    step: [346]
    samples: [11072]
    seconds: [35.1327]
    bytes_sent: [19096394]
    value: [5.30242]
  target_step: 346
  workers:
    compute: [32.7922, 32.9198, 32.808, 32.8332]
    transfer: [1.2325, 1.2325, 1.2325, 1.2325]
    waiting: [0.375151, 0.247516, 0.359325, 0.334151]
  checks: {lateness: 0.0, queueing: 0.0160382, port_bytes_over_payload: 1.31113}
  quality:
    reached: true
    steps: 322.035
    seconds: 32.7993
    obtained: whole
    attempts:
    - {steps: 300, loss: 1.71269, value: 5.54384, seconds: 30.6539, loss_bound: 0.095759}
    - {steps: 346, loss: 1.66816, value: 5.30242, seconds: 35.1327, loss_bound: 0.0906275}
    gap: -0.0124521
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.31746}
