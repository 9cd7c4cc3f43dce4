format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 45467d8d9b22d9ab97179fccaa0c4062489b9bfd, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 124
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
  seed: 100
  timing: emulated
result:
  id: 9c0888349c6d4958881f99e0b8c7d8c9
  status: ok
  valid: true
  curve:
    step: [696]
    samples: [22272]
    seconds: [49.3833]
    bytes_sent: [27724320]
    value: [5.06708]
  target_step: 696
  workers:
    compute: [43.9276, 43.92, 43.6179, 44.1032]
    transfer: [3.01743, 3.01743, 3.01743, 3.01743]
    waiting: [2.15254, 2.16015, 2.46222, 1.97693]
  checks: {lateness: 0.000303182, queueing: 0.0870402, port_bytes_over_payload: 1.86136}
  quality:
    reached: true
    steps: 557.765
    seconds: 39.5979
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.81049, value: 6.11341, seconds: 29.2877}
    - {steps: 556, loss: 1.69999, value: 5.4739, seconds: 39.4729}
    - {steps: 696, loss: 1.62277, value: 5.06708, seconds: 49.3833}
    gap: -0.0661862
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.12794}
