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
    network: {bandwidth: 0.05859 Mbit/s, slowness: 1000.0}
  seed: 2
  timing: emulated
result:
  id: 25764f76110a4a94bd47a30844507bdc
  status: ok
  valid: true
  curve:
    step: [1253]
    samples: [10024]
    seconds: [82.9136]
    bytes_sent: [0]
    value: [5.40227]
  target_step: 1253
  checks: {lateness: 0.0, queueing: 0.00017053}
  quality:
    reached: true
    steps: 1248.73
    seconds: 82.6309
    obtained: unpaced
    attempts:
    - {steps: 1179, loss: 1.70208, value: 5.48536, seconds: 78.0191}
    - {steps: 1253, loss: 1.68682, value: 5.40227, seconds: 82.9136}
    - {steps: 1600, loss: 1.6301, value: 5.10437, seconds: 105.865}
    gap: 0.00909352
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 1000.0
  workers: {}
evaluation: {value: 5.45744}
