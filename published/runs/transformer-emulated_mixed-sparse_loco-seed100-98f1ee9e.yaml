format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 151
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: 482a1594ebe24c96a627edd281dc7758
  status: ok
  valid: true
  curve:
    step: [545]
    samples: [17440]
    seconds: [55.3005]
    bytes_sent: [78363619]
    value: [5.221]
  target_step: 545
  workers:
    compute: [50.0946, 49.8974, 50.4907, 35.8726]
    transfer: [2.55683, 2.55683, 2.55683, 2.55683]
    waiting: [2.40767, 2.60488, 2.01153, 16.6297]
  checks: {lateness: 6.44223e-05, queueing: 0.0886361, port_bytes_over_payload: 1.15552}
  quality:
    reached: true
    steps: 475.224
    seconds: 48.6271
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.7572, value: 5.79618, seconds: 40.8963}
    - {steps: 475, loss: 1.69906, value: 5.46881, seconds: 48.6057}
    - {steps: 545, loss: 1.65269, value: 5.221, seconds: 55.3005}
    gap: -0.0362633
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.25127}
