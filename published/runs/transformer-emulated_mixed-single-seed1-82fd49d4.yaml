format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 0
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0, latency: 90 ms}
  seed: 1
  timing: emulated
result:
  id: 5c2fa2e48d4048a88bbc1222a9c7f795
  status: ok
  valid: true
  curve:
    step: [1313]
    samples: [10504]
    seconds: [86.8821]
    bytes_sent: [0]
    value: [5.33098]
  target_step: 1313
  checks: {lateness: 0.0, queueing: 0.00017053}
  quality:
    reached: true
    steps: 1302.14
    seconds: 86.164
    obtained: unpaced
    attempts:
    - {steps: 1220, loss: 1.69462, value: 5.44459, seconds: 80.731}
    - {steps: 1313, loss: 1.67353, value: 5.33098, seconds: 86.8821}
    - {steps: 1600, loss: 1.62583, value: 5.08262, seconds: 105.865}
    gap: 0.00756681
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.35454}
