format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 100
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adafactor, lr: 0.06, warmup: 0.1}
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
  id: c78389be600149108015adaa22b5f7f1
  status: ok
  valid: true
  curve:
    step: [473]
    samples: [15136]
    seconds: [47.7405]
    bytes_sent: [23858817]
    value: [5.2881]
  target_step: 473
  workers:
    compute: [45.1487, 45.2815, 45.41, 45.1886]
    transfer: [1.4389, 1.4389, 1.4389, 1.4389]
    waiting: [0.473645, 0.340776, 0.212286, 0.433708]
  checks: {lateness: 0.0, queueing: 0.0177002, port_bytes_over_payload: 1.34889}
  quality:
    reached: true
    steps: 438.406
    seconds: 44.3548
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.71537, value: 5.55871, seconds: 40.5959, loss_bound: 0.0913022}
    - {steps: 473, loss: 1.66546, value: 5.2881, seconds: 47.7405, loss_bound: 0.118457}
    gap: -0.0126613
    ddp_loss: 1.67812
    ddp_value: 5.35548
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.31613}
