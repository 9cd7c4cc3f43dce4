format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9a92a0232f3d1d30def092305d219ba940939d70, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 372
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
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: d5db240ddc2842b2b20d7d6b9af0fdc5
  status: ok
  valid: true
  curve:
    step: [475]
    samples: [15200]
    seconds: [122.669]
    bytes_sent: [70777168]
    value: [5.46791]
  target_step: 475
  workers:
    compute: [44.3454, 44.1781, 44.5946, 32.3276]
    transfer: [74.7756, 74.7756, 74.7756, 74.7756]
    waiting: [3.27029, 3.43763, 3.02114, 15.2881]
  checks: {lateness: 0.0, queueing: 0.0164448, port_bytes_over_payload: 1.1968}
  quality:
    reached: true
    steps: 474.991
    seconds: 122.667
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.75723, value: 5.79637, seconds: 103.467}
    - {steps: 475, loss: 1.6989, value: 5.46791, seconds: 122.669}
    - {steps: 545, loss: 1.6526, value: 5.22055, seconds: 140.571}
    gap: 0.00994396
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.50473}
