format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 148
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: 95189d6db34a4c2798fd9deef01e604e
  status: ok
  valid: true
  curve:
    step: [556]
    samples: [17792]
    seconds: [55.1816]
    bytes_sent: [25837430]
    value: [5.22771]
  target_step: 556
  workers:
    compute: [51.0418, 50.948, 51.3252, 37.8696]
    transfer: [1.7665, 1.7665, 1.7665, 1.7665]
    waiting: [2.10965, 2.2034, 1.82623, 15.2818]
  checks: {lateness: 0.0, queueing: 0.0292797, port_bytes_over_payload: 1.63889}
  quality:
    reached: true
    steps: 488.764
    seconds: 48.8947
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76145, value: 5.82087, seconds: 40.0998}
    - {steps: 484, loss: 1.70232, value: 5.48664, seconds: 48.4493}
    - {steps: 556, loss: 1.65397, value: 5.22771, seconds: 55.1816}
    gap: -0.0349779
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.27001}
