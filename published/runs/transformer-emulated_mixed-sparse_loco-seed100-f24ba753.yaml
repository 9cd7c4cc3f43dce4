format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 156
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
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
  id: 3688b611422b4405902613d4c0080d8a
  status: ok
  valid: true
  curve:
    step: [497]
    samples: [15904]
    seconds: [50.3065]
    bytes_sent: [30535329]
    value: [5.45266]
  target_step: 497
  workers:
    compute: [45.3275, 45.4913, 45.7109, 32.9683]
    transfer: [2.29255, 2.29255, 2.29255, 2.29255]
    waiting: [2.41984, 2.25603, 2.03643, 14.779]
  checks: {lateness: 0.000591377, queueing: 0.069701, port_bytes_over_payload: 1.45376}
  quality:
    reached: true
    steps: 492.96
    seconds: 49.9387
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77053, value: 5.87396, seconds: 41.4777}
    - {steps: 497, loss: 1.6961, value: 5.45266, seconds: 50.3065}
    - {steps: 579, loss: 1.64821, value: 5.19767, seconds: 58.6846}
    gap: 0.00715256
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.50172}
