format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9cc1577d8f22284ba7b2cb97dce83e2ff6375e86, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 117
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
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 0155a3c8ab974414aaa3b236b21b8e30
  status: ok
  valid: true
  curve:
    step: [558]
    samples: [17856]
    seconds: [38.1337]
    bytes_sent: [22088351]
    value: [5.38744]
  target_step: 558
  workers:
    compute: [35.3107, 35.3847, 35.3642, 35.3266]
    transfer: [1.52633, 1.52633, 1.52633, 1.52633]
    waiting: [1.09268, 1.01859, 1.03918, 1.07673]
  checks: {lateness: 0.0, queueing: 0.0472798, port_bytes_over_payload: 1.84689}
  quality:
    reached: true
    steps: 548.154
    seconds: 37.4717
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.80555, value: 6.08332, seconds: 27.5095}
    - {steps: 558, loss: 1.68407, value: 5.38744, seconds: 38.1337}
    - {steps: 707, loss: 1.60919, value: 4.99876, seconds: 48.4103}
    gap: 0.00345397
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.41662}
