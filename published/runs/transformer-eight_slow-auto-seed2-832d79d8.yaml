format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 159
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
    name: eight_slow
    nodes: 8
    speeds: [0.6, 0.6, 0.6, 0.3, 0.3, 0.3, 0.15, 0.15]
    network: {bandwidth: 0.7772 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: 85bfd8354ed3445f9522b658ad32070d
  status: ok
  valid: true
  curve:
    step: [427]
    samples: [27328]
    seconds: [80.2457]
    bytes_sent: [44084445]
    value: [4.66962]
  target_step: 427
  workers:
    compute: [74.5066, 75.1413, 74.4056, 74.6822, 74.7773, 74.7473, 74.9298, 75.1198]
    transfer: [1.91781, 1.91781, 1.91781, 1.91781, 1.91781, 1.91781, 1.91781, 1.91781]
    waiting: [1.19175, 0.557112, 1.29274, 1.01621, 0.921057, 0.951062, 0.768538, 0.578523]
  checks: {lateness: 0.00296965, queueing: 0.0279812, port_bytes_over_payload: 1.47128}
  quality:
    reached: true
    steps: 408.431
    seconds: 76.2398
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.55764, value: 4.74761, seconds: 74.4208, loss_bound: 0.103988}
    - {steps: 427, loss: 1.54108, value: 4.66962, seconds: 80.2457, loss_bound: 0.120275}
    gap: -0.00132346
    ddp_loss: 1.5424
    ddp_value: 4.6758
    ideal_seconds: 62.9333
    slowness: 50.0
evaluation: {value: 4.69946}
