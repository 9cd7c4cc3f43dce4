format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9cc1577d8f22284ba7b2cb97dce83e2ff6375e86, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 153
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
  seed: 1
  timing: emulated
result:
  id: 4bceb97191014019855af7594de9891a
  status: ok
  valid: true
  curve:
    step: [511]
    samples: [16352]
    seconds: [50.786]
    bytes_sent: [20459842]
    value: [5.3387]
  target_step: 511
  workers:
    compute: [47.0697, 47.0363, 47.4468, 34.8229]
    transfer: [1.57068, 1.57068, 1.57068, 1.57068]
    waiting: [1.88078, 1.91422, 1.50369, 14.1276]
  checks: {lateness: 8.34305e-06, queueing: 0.0258444, port_bytes_over_payload: 1.86675}
  quality:
    reached: true
    steps: 509.495
    seconds: 50.6416
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.75273, value: 5.77033, seconds: 40.1334}
    - {steps: 511, loss: 1.67498, value: 5.3387, seconds: 50.786}
    - {steps: 593, loss: 1.62963, value: 5.102, seconds: 58.5847}
    gap: 0.00901389
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.40173}
