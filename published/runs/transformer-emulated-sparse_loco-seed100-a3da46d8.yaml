format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 130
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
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
  id: 97da3c63ec214bcfbe28a928ae6c419b
  status: ok
  valid: true
  curve:
    step: [517]
    samples: [16544]
    seconds: [41.8614]
    bytes_sent: [32249164]
    value: [5.45334]
  target_step: 517
  workers:
    compute: [32.2713, 32.4031, 32.2229, 32.2712]
    transfer: [6.083, 6.083, 6.083, 6.083]
    waiting: [3.22863, 3.09685, 3.27697, 3.22872]
  checks: {lateness: 0.000102839, queueing: 0.106273, port_bytes_over_payload: 1.47621}
  quality:
    reached: true
    steps: 512.899
    seconds: 41.5283
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78237, value: 5.9439, seconds: 32.3588}
    - {steps: 517, loss: 1.69623, value: 5.45334, seconds: 41.8614}
    - {steps: 612, loss: 1.64407, value: 5.17618, seconds: 49.5393}
    gap: 0.00727654
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.50873}
