format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.lstm: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: 62f7606118cd471191b7a26f391365b7
  status: ok
  valid: true
  curve:
    step: [1032]
    samples: [8256]
    seconds: [67.5206]
    bytes_sent: [0]
    value: [4.54541]
  target_step: 1032
  checks: {lateness: 0.0, queueing: 0.000412953}
  quality:
    reached: true
    steps: 944.501
    seconds: 61.7982
    obtained: unpaced
    attempts:
    - {steps: 809, loss: 1.5675, value: 4.79465, seconds: 52.9364}
    - {steps: 1032, loss: 1.51412, value: 4.54541, seconds: 67.5206}
    - {steps: 1600, loss: 1.447, value: 4.25036, seconds: 104.668}
    gap: -0.00947618
    ddp_loss: 1.5236
    ddp_value: 4.58869
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 4.59727}
