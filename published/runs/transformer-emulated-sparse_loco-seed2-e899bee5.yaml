format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: a65138289c4676a3a8cb5def80a6ecbdc1a05268, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 119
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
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
  id: 53b18c2edff94f3581c0e3d896907068
  status: ok
  valid: true
  curve:
    step: [561]
    samples: [17952]
    seconds: [38.5258]
    bytes_sent: [22225150]
    value: [5.3565]
  target_step: 561
  workers:
    compute: [35.5432, 35.5143, 35.4674, 35.5219]
    transfer: [1.64834, 1.64834, 1.64834, 1.64834]
    waiting: [1.10052, 1.12948, 1.17635, 1.12188]
  checks: {lateness: 0.0, queueing: 0.0499094, port_bytes_over_payload: 1.84843}
  quality:
    reached: true
    steps: 547.097
    seconds: 37.581
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.80454, value: 6.07715, seconds: 27.5843}
    - {steps: 561, loss: 1.67831, value: 5.3565, seconds: 38.5258}
    - {steps: 713, loss: 1.60454, value: 4.97555, seconds: 48.7842}
    gap: 0.000585675
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.40666}
