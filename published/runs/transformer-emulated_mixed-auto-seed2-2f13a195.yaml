format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 52
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: nesterov, lr: 0.6, warmup: 0.1}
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
  id: 72eec223c85946ac87ed12a435b18cdd
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.8365]
    bytes_sent: [22072098]
    value: [5.55287]
  target_step: 400
  workers:
    compute: [38.2392, 38.1374, 38.1989, 38.2794]
    transfer: [1.49785, 1.49785, 1.49785, 1.49785]
    waiting: [0.376599, 0.478486, 0.416959, 0.336395]
  checks: {lateness: 0.0, queueing: 0.0252395, port_bytes_over_payload: 1.30104}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.8365
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.71432, value: 5.55287, seconds: 40.8365, loss_bound: 0.11105}
    gap: -0.0400126
    ddp_loss: 1.75433
    ddp_value: 5.77956
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.58485}
