format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 166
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
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: 226b5e8c34fe466a99c097afe47eaa41
  status: ok
  valid: true
  curve:
    step: [525]
    samples: [16800]
    seconds: [54.1474]
    bytes_sent: [21289183]
    value: [5.42771]
  target_step: 525
  workers:
    compute: [48.9615, 49.0167, 49.0999, 34.9717]
    transfer: [2.62864, 2.62864, 2.62864, 2.62864]
    waiting: [2.28912, 2.23391, 2.15071, 16.2788]
  checks: {lateness: 0.000558905, queueing: 0.0776453, port_bytes_over_payload: 1.89098}
  quality:
    reached: true
    steps: 513.967
    seconds: 53.0224
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78607, value: 5.96596, seconds: 41.4011}
    - {steps: 525, loss: 1.69152, value: 5.42771, seconds: 54.1474}
    - {steps: 622, loss: 1.64488, value: 5.18038, seconds: 63.8428}
    gap: 0.0025655
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.47411}
