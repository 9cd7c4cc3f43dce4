format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 5fd77be1a65f140a01cdfd3fa98cfd6ea26c3400, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 176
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 100
  timing: emulated
result:
  id: 0ebf8e15ce454394a1ea4262d299e017
  status: ok
  valid: true
  curve:
    step: [482]
    samples: [15424]
    seconds: [49.2414]
    bytes_sent: [39538257]
    value: [5.43547]
  target_step: 482
  workers:
    compute: [44.7715, 44.693, 45.0136, 32.4937]
    transfer: [2.12235, 2.12235, 2.12235, 2.12235]
    waiting: [2.08862, 2.16715, 1.8466, 14.3664]
  checks: {lateness: 0.0, queueing: 0.0610457, port_bytes_over_payload: 1.30738}
  quality:
    reached: true
    steps: 474.347
    seconds: 48.4978
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76234, value: 5.82606, seconds: 41.2745}
    - {steps: 482, loss: 1.69295, value: 5.43547, seconds: 49.2414}
    - {steps: 558, loss: 1.64879, value: 5.2007, seconds: 56.7815}
    gap: 0.00399411
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.48327}
