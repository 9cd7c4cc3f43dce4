format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 65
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
  algorithm: {name: single, strategy: null, scope: device, baseline: true, python: Trainer(devices=1)}
  cluster:
    name: sixteen_slow
    nodes: 16
    speeds: [0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05]
    network: {bandwidth: 0.2873 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: e3c119c1ffe441c1a8adc5ecc7cd6ccd
  status: ok
  valid: true
  curve:
    step: [4180]
    samples: [33440]
    seconds: [1214.75]
    bytes_sent: [0]
    value: [4.20729]
  target_step: 4180
  checks: {lateness: 0.0, queueing: 0.00180869}
  quality:
    reached: true
    steps: 3826.72
    seconds: 1112.09
    obtained: unpaced
    attempts:
    - {steps: 3348, loss: 1.48123, value: 4.39834, seconds: 972.972}
    - {steps: 4180, loss: 1.43682, value: 4.20729, seconds: 1214.75}
    - {steps: 6400, loss: 1.37061, value: 3.93774, seconds: 1859.88}
    gap: -0.00771809
    ddp_loss: 1.44454
    ddp_value: 4.23988
    ideal_seconds: 182.4
    slowness: 50.0
  workers: {}
evaluation: {value: 4.26881}
