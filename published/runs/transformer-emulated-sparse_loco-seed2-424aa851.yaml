format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 109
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
    name: sparse_loco
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 3, density: 0.0625, outer_lr: 1.2, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: bf5abd4528024d9c8554238b8c2d2293
  status: ok
  valid: true
  curve:
    step: [516]
    samples: [16512]
    seconds: [35.3836]
    bytes_sent: [24014063]
    value: [5.33793]
  target_step: 516
  workers:
    compute: [32.6103, 32.7671, 32.8451, 32.7558]
    transfer: [1.4572, 1.4572, 1.4572, 1.4572]
    waiting: [1.08968, 0.93292, 0.854911, 0.94423]
  checks: {lateness: 0.0, queueing: 0.0440999, port_bytes_over_payload: 1.64054}
  quality:
    reached: true
    steps: 499.597
    seconds: 34.2912
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77602, value: 5.90632, seconds: 27.6587}
    - {steps: 516, loss: 1.67484, value: 5.33793, seconds: 35.3836}
    - {steps: 626, loss: 1.62047, value: 5.05547, seconds: 42.9785}
    gap: -0.00288606
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.39133}
