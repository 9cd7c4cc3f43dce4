format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 105
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: muon, lr: 0.04, warmup: 0.1}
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
  id: 2ebc46008f60400db06018c19a016115
  status: ok
  valid: true
  curve:
    step: [485]
    samples: [15520]
    seconds: [50.1696]
    bytes_sent: [25809303]
    value: [4.62755]
  target_step: 485
  workers:
    compute: [47.2673, 47.5248, 47.3139, 47.4428]
    transfer: [1.54495, 1.54495, 1.54495, 1.54495]
    waiting: [0.645758, 0.38823, 0.599152, 0.470253]
  checks: {lateness: 0.0, queueing: 0.0270875, port_bytes_over_payload: 1.31702}
  quality:
    reached: true
    steps: 461.5
    seconds: 47.8049
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.5763, value: 4.83703, seconds: 41.6164, loss_bound: 0.131399}
    - {steps: 485, loss: 1.53203, value: 4.62755, seconds: 50.1696, loss_bound: 0.147324}
    gap: -0.00146151
    ddp_loss: 1.53349
    ddp_value: 4.63432
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 4.66528}
