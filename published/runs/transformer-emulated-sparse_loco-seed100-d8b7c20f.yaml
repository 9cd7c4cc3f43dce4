format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 118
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
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: 61b246d98ee94ce7a68aa793d58a8f42
  status: ok
  valid: true
  curve:
    step: [674]
    samples: [21568]
    seconds: [47.0286]
    bytes_sent: [28928586]
    value: [5.10007]
  target_step: 674
  workers:
    compute: [43.096, 42.8205, 43.003, 43.0494]
    transfer: [2.42683, 2.42683, 2.42683, 2.42683]
    waiting: [1.28227, 1.5578, 1.37527, 1.32887]
  checks: {lateness: 0.000298389, queueing: 0.0602346, port_bytes_over_payload: 1.74197}
  quality:
    reached: true
    steps: 548.328
    seconds: 38.2718
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.80354, value: 6.0711, seconds: 28.1626}
    - {steps: 547, loss: 1.69972, value: 5.47242, seconds: 38.1792}
    - {steps: 674, loss: 1.62925, value: 5.10007, seconds: 47.0286}
    gap: -0.0596972
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.16331}
