format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.lstm: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 12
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
  timing: emulated
result:
  id: e6e4ee68cb4b45b098b0c2db431ab630
  status: ok
  valid: true
  curve:
    step: [978]
    samples: [7824]
    seconds: [63.989]
    bytes_sent: [0]
    value: [4.49881]
  target_step: 978
  checks: {lateness: 0.0, queueing: 0.000412953}
  quality:
    reached: true
    steps: 842.088
    seconds: 55.1004
    obtained: unpaced
    attempts:
    - {steps: 654, loss: 1.58688, value: 4.88848, seconds: 42.7994}
    - {steps: 978, loss: 1.50381, value: 4.49881, seconds: 63.989}
    - {steps: 1600, loss: 1.43656, value: 4.2062, seconds: 104.668}
    gap: -0.0209368
    ddp_loss: 1.52475
    ddp_value: 4.59399
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 4.53868}
