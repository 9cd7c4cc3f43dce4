format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.lstm: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 10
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
  algorithm: {name: single, strategy: null, scope: device, baseline: true, python: Trainer(devices=1)}
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 2.502 Mbit/s, slowness: 20.0}
  seed: 1
  timing: emulated
result:
  id: 09a4bf925d0e4836aeba651525f50577
  status: ok
  valid: true
  curve:
    step: [1056]
    samples: [8448]
    seconds: [69.0902]
    bytes_sent: [0]
    value: [4.48232]
  target_step: 1056
  checks: {lateness: 0.0, queueing: 0.000412953}
  quality:
    reached: true
    steps: 949.575
    seconds: 62.13
    obtained: unpaced
    attempts:
    - {steps: 836, loss: 1.54059, value: 4.66734, seconds: 54.7022}
    - {steps: 1056, loss: 1.50014, value: 4.48232, seconds: 69.0902}
    - {steps: 1600, loss: 1.43695, value: 4.20783, seconds: 104.668}
    gap: -0.0084424
    ddp_loss: 1.50858
    ddp_value: 4.52032
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 4.51223}
