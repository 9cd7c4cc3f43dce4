format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 164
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: 2e1429cf9d3f4e6298e995ddbee7da8b
  status: ok
  valid: true
  curve:
    step: [522]
    samples: [16704]
    seconds: [53.2566]
    bytes_sent: [20927122]
    value: [5.4307]
  target_step: 522
  workers:
    compute: [48.3203, 48.4681, 48.6787, 35.6746]
    transfer: [2.36193, 2.36193, 2.36193, 2.36193]
    waiting: [2.25116, 2.10339, 1.89284, 14.8969]
  checks: {lateness: 0.00120306, queueing: 0.0575358, port_bytes_over_payload: 1.86945}
  quality:
    reached: true
    steps: 511.994
    seconds: 52.2752
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78607, value: 5.96596, seconds: 41.2908}
    - {steps: 522, loss: 1.69207, value: 5.4307, seconds: 53.2566}
    - {steps: 622, loss: 1.64196, value: 5.16528, seconds: 63.174}
    gap: 0.00311613
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.47944}
