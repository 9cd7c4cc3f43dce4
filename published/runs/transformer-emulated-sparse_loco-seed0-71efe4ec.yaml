format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9a92a0232f3d1d30def092305d219ba940939d70, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 107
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
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  timing: emulated
result:
  id: f53bd39d09224e0ba8aa4a88bca95d0d
  status: ok
  valid: true
  curve:
    step: [490]
    samples: [15680]
    seconds: [34.276]
    bytes_sent: [70435019]
    value: [5.4134]
  target_step: 490
  workers:
    compute: [31.5003, 31.3255, 31.5564, 31.4282]
    transfer: [1.73891, 1.73891, 1.73891, 1.73891]
    waiting: [0.82616, 1.00096, 0.770023, 0.898222]
  checks: {lateness: 2.55664e-05, queueing: 0.0921846, port_bytes_over_payload: 1.1547}
  quality:
    reached: true
    steps: 487.627
    seconds: 34.1125
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.75952, value: 5.80964, seconds: 28.0753}
    - {steps: 490, loss: 1.68888, value: 5.4134, seconds: 34.276}
    - {steps: 572, loss: 1.63789, value: 5.14432, seconds: 39.9574}
    gap: 0.00826061
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.43042}
