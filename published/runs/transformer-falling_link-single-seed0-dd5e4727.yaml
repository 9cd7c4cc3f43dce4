format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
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
    name: falling_link
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network:
      bandwidth: 11.72 Mbit/s
      slowness: 5.0
      changes:
      - {factor: 0.1, start: 0.333, end: 0.667}
  timing: emulated
result:
  id: 19a3e07a683741c89f16a1bacf49a747
  status: ok
  valid: true
  curve:
    step: [1226]
    samples: [9808]
    seconds: [80.4451]
    bytes_sent: [0]
    value: [5.41019]
  target_step: 1226
  checks: {lateness: 0.0, queueing: 0.000624957}
  quality:
    reached: true
    steps: 1216.0
    seconds: 79.7894
    obtained: unpaced
    attempts:
    - {steps: 1128, loss: 1.71149, value: 5.5372, seconds: 74.0204}
    - {steps: 1226, loss: 1.68828, value: 5.41019, seconds: 80.4451}
    - {steps: 1600, loss: 1.62338, value: 5.07022, seconds: 104.964}
    gap: 0.00766897
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 5.0
  workers: {}
evaluation: {value: 5.44412}
