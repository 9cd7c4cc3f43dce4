format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 05e83d21024ff006a4c47c439c49200f74431cfc, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 118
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
  seed: 2
  timing: emulated
result:
  id: 1677e73706074a0ea0a27190260e8bf9
  status: ok
  valid: true
  curve:
    step: [498]
    samples: [15936]
    seconds: [34.1174]
    bytes_sent: [71376916]
    value: [5.38806]
  target_step: 498
  workers:
    compute: [31.387, 31.4517, 31.2278, 31.407]
    transfer: [1.4789, 1.4789, 1.4789, 1.4789]
    waiting: [1.0697, 1.00501, 1.22892, 1.04974]
  checks: {lateness: 0.0, queueing: 0.0706133, port_bytes_over_payload: 1.15142}
  quality:
    reached: true
    steps: 493.019
    seconds: 33.7727
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76025, value: 5.81389, seconds: 27.3352}
    - {steps: 498, loss: 1.68419, value: 5.38806, seconds: 34.1174}
    - {steps: 582, loss: 1.63579, value: 5.13353, seconds: 39.7292}
    gap: 0.00646138
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.4206}
