format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 45467d8d9b22d9ab97179fccaa0c4062489b9bfd, processor: AMD EPYC, cores: '2', memory: 24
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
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
  id: 611e2f7cf7de40b6a7fd63cc66f1dbe7
  status: ok
  valid: true
  curve:
    step: [512]
    samples: [16384]
    seconds: [54.4225]
    bytes_sent: [42576666]
    value: [5.45516]
  target_step: 512
  workers:
    compute: [32.7455, 32.6248, 32.6474, 32.6753]
    transfer: [18.1084, 18.1084, 18.1084, 18.1084]
    waiting: [3.32609, 3.44677, 3.42423, 3.39629]
  checks: {lateness: 0.00260746, queueing: 0.0832954, port_bytes_over_payload: 1.326}
  quality:
    reached: true
    steps: 508.492
    seconds: 54.0302
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78059, value: 5.93335, seconds: 41.8982}
    - {steps: 512, loss: 1.69656, value: 5.45516, seconds: 54.4225}
    - {steps: 607, loss: 1.64234, value: 5.16725, seconds: 64.3082}
    gap: 0.00761008
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.50463}
