format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 108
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 3, density: 0.0625, outer_lr: 1.2, overlap: true, balance: batch,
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
  id: a62ce834cc4843bf842fa45497b79956
  status: ok
  valid: true
  curve:
    step: [511]
    samples: [16352]
    seconds: [35.357]
    bytes_sent: [23783013]
    value: [5.46728]
  target_step: 511
  workers:
    compute: [32.4664, 32.5461, 32.3842, 32.394]
    transfer: [1.65558, 1.65558, 1.65558, 1.65558]
    waiting: [1.02479, 0.945075, 1.10696, 1.09719]
  checks: {lateness: 0.0, queueing: 0.0485922, port_bytes_over_payload: 1.64063}
  quality:
    reached: true
    steps: 510.809
    seconds: 35.3439
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77854, value: 5.92122, seconds: 27.7705}
    - {steps: 511, loss: 1.69878, value: 5.46728, seconds: 35.357}
    - {steps: 601, loss: 1.64667, value: 5.18965, seconds: 41.3835}
    gap: 0.00982881
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.52171}
