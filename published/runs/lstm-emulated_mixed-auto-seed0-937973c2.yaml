format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.lstm: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 48
spec:
  task:
    name: lstm
    model: {_target_: synclab.lab.tasks.language.LSTMLanguageModel, vocabulary_size: 64, embedding: 32, hidden: 128,
      optimizer: adam, lr: 0.04, warmup: 0.1}
    data: {_target_: synclab.lab.tasks.texts.KingJamesBible, unit: character, vocabulary_size: 64, window: 32, batch_size: 8,
      val_tokens: 32768, test_tokens: 65536}
    dataset: king_james_bible
    metric: perplexity
    higher_is_better: false
    steps: 400
    alone: {lr: 0.02}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 7 ms}
    measured: {batch_size: 8, parameters: 93248}
  algorithm:
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 2.502 Mbit/s, slowness: 20.0}
  timing: emulated
result:
  id: 6da18c071e2247caa3e554b5bc6accfa
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [39.7435]
    bytes_sent: [41505024]
    value: [4.29745]
  target_step: 400
  workers:
    compute: [37.8254, 38.0335, 38.0034, 38.0632]
    transfer: [0.8952, 0.8952, 0.8952, 0.8952]
    waiting: [0.433178, 0.225067, 0.25513, 0.19534]
  checks: {lateness: 0.0, queueing: 0.0160821, port_bytes_over_payload: 1.1718}
  quality:
    reached: true
    steps: 400.0
    seconds: 39.7435
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.45802, value: 4.29745, seconds: 39.7435, loss_bound: 0.0716351}
    gap: -0.0667262
    ddp_loss: 1.52475
    ddp_value: 4.59399
    ideal_seconds: 35.7818
    slowness: 20.0
evaluation: {value: 4.31711}
