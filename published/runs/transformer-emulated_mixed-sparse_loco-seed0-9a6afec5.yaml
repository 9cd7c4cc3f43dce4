format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 45467d8d9b22d9ab97179fccaa0c4062489b9bfd, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 149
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
  timing: emulated
result:
  id: 80b992ce148a4f24befdb9818c8aad1e
  status: ok
  valid: true
  curve:
    step: [467]
    samples: [14944]
    seconds: [47.9033]
    bytes_sent: [67255452]
    value: [5.40729]
  target_step: 467
  workers:
    compute: [43.3743, 42.9534, 43.7915, 35.268]
    transfer: [2.11253, 2.11253, 2.11253, 2.11253]
    waiting: [2.15137, 2.57225, 1.73416, 10.2576]
  checks: {lateness: 0.000592989, queueing: 0.0876515, port_bytes_over_payload: 1.15664}
  quality:
    reached: true
    steps: 463.327
    seconds: 47.518
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74301, value: 5.71454, seconds: 40.8747}
    - {steps: 467, loss: 1.68775, value: 5.40729, seconds: 47.9033}
    - {steps: 530, loss: 1.64808, value: 5.197, seconds: 53.8567}
    gap: 0.00713265
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.42799}
