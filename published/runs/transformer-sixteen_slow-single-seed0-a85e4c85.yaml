format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 102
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
  timing: emulated
result:
  id: 31e9a237ca16446abfc10deb87532f44
  status: ok
  valid: true
  curve:
    step: [3992]
    samples: [31936]
    seconds: [1156.63]
    bytes_sent: [0]
    value: [4.23888]
  target_step: 3992
  checks: {lateness: 0.0, queueing: 0.000118371}
  quality:
    reached: true
    steps: 3549.65
    seconds: 1028.46
    obtained: unpaced
    attempts:
    - {steps: 3183, loss: 1.48015, value: 4.39362, seconds: 922.236}
    - {steps: 3992, loss: 1.4443, value: 4.23888, seconds: 1156.63}
    - {steps: 6400, loss: 1.36898, value: 3.93134, seconds: 1854.29}
    gap: -0.00864387
    ddp_loss: 1.45294
    ddp_value: 4.27567
    ideal_seconds: 182.4
    slowness: 50.0
  workers: {}
evaluation: {value: 4.27502}
