format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9cc1577d8f22284ba7b2cb97dce83e2ff6375e86, processor: AMD EPYC, cores: '2', memory: 24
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: b7cc22b0a75a4f1c94965a9d34a33a8a
  status: ok
  valid: true
  curve:
    step: [517]
    samples: [16544]
    seconds: [51.1923]
    bytes_sent: [20656382]
    value: [5.3961]
  target_step: 517
  workers:
    compute: [47.4931, 47.4865, 47.8114, 35.1911]
    transfer: [1.45667, 1.45667, 1.45667, 1.45667]
    waiting: [1.98164, 1.98828, 1.66333, 14.2837]
  checks: {lateness: 0.0, queueing: 0.0248069, port_bytes_over_payload: 1.86292}
  quality:
    reached: true
    steps: 510.106
    seconds: 50.5249
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77912, value: 5.92465, seconds: 39.8661}
    - {steps: 517, loss: 1.68568, value: 5.3961, seconds: 51.1923}
    - {steps: 626, loss: 1.62401, value: 5.07341, seconds: 61.5493}
    gap: 0.00506115
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.41484}
