format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: a65138289c4676a3a8cb5def80a6ecbdc1a05268, processor: AMD EPYC, cores: '2', memory: 24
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
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 2
  timing: emulated
result:
  id: b2cfbe79498a4446a0d136be583260eb
  status: ok
  valid: true
  curve:
    step: [484]
    samples: [15488]
    seconds: [47.9281]
    bytes_sent: [70717277]
    value: [5.40519]
  target_step: 484
  workers:
    compute: [44.3173, 44.2566, 44.8364, 32.281]
    transfer: [1.39724, 1.39724, 1.39724, 1.39724]
    waiting: [2.03995, 2.10067, 1.52083, 14.0762]
  checks: {lateness: 3.35401e-05, queueing: 0.0460834, port_bytes_over_payload: 1.17363}
  quality:
    reached: true
    steps: 483.526
    seconds: 47.8826
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74877, value: 5.74753, seconds: 39.85}
    - {steps: 484, loss: 1.68736, value: 5.40519, seconds: 47.9281}
    - {steps: 552, loss: 1.64525, value: 5.18231, seconds: 54.2703}
    gap: 0.00963497
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.42989}
