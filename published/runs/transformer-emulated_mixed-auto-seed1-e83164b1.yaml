format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 95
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
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 0.2929 Mbit/s, slowness: 200.0}
  seed: 1
  timing: emulated
result:
  id: 6e6c20647967469a9766291d5c2c8d2a
  status: ok
  valid: true
  curve:
    step: [451]
    samples: [14432]
    seconds: [49.1129]
    bytes_sent: [6774077]
    value: [5.2676]
  target_step: 451
  workers:
    compute: [44.7569, 44.7035, 44.7399, 44.7645]
    transfer: [2.0952, 2.0952, 2.0952, 2.0952]
    waiting: [0.3703, 0.423771, 0.387356, 0.362752]
  checks: {lateness: 0.0, queueing: 0.0088486, port_bytes_over_payload: 1.41749}
  quality:
    reached: true
    steps: 427.025
    seconds: 46.5479
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.69308, value: 5.43622, seconds: 43.6567, loss_bound: 0.0873876}
    - {steps: 451, loss: 1.66158, value: 5.2676, seconds: 49.1129, loss_bound: 0.0872392}
    gap: -0.00439286
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 200.0
evaluation: {value: 5.31299}
