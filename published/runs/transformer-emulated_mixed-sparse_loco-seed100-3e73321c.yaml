format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 155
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.075, outer_lr: 1.0, overlap: true, balance: batch,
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
  id: 6d86649312694f1eb63ed96cf9cadfcb
  status: ok
  valid: true
  curve:
    step: [510]
    samples: [16320]
    seconds: [50.9259]
    bytes_sent: [21988568]
    value: [5.4572]
  target_step: 510
  workers:
    compute: [46.9737, 47.143, 47.4192, 34.9765]
    transfer: [1.6692, 1.6692, 1.6692, 1.6692]
    waiting: [2.00824, 1.8389, 1.56273, 14.0054]
  checks: {lateness: 0.0, queueing: 0.0296169, port_bytes_over_payload: 1.74623}
  quality:
    reached: true
    steps: 506.997
    seconds: 50.638
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.7778, value: 5.9168, seconds: 40.3796}
    - {steps: 510, loss: 1.69694, value: 5.4572, seconds: 50.9259}
    - {steps: 599, loss: 1.6467, value: 5.18983, seconds: 59.7448}
    gap: 0.00798464
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.50326}
