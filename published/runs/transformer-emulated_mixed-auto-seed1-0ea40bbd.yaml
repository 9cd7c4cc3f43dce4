format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 54
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: lion, lr: 0.004, warmup: 0.1}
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
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 240750a0d0c643319c57bcf048e9e015
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.3202]
    bytes_sent: [21855476]
    value: [6.03768]
  target_step: 400
  workers:
    compute: [38.0008, 37.9814, 38.0447, 37.985]
    transfer: [1.29822, 1.29822, 1.29822, 1.29822]
    waiting: [0.333985, 0.353385, 0.29004, 0.349743]
  checks: {lateness: 0.0, queueing: 0.0169173, port_bytes_over_payload: 1.31536}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.3202
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.79802, value: 6.03768, seconds: 40.3202, loss_bound: 0.1044}
    gap: -0.00443113
    ddp_loss: 1.80245
    ddp_value: 6.06449
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 6.0975}
