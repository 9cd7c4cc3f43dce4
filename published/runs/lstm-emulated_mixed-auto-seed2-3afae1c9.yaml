format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.lstm: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 42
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
  seed: 2
  timing: emulated
result:
  id: 6b30b044b20a4845849bb33c63e52f8e
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [39.783]
    bytes_sent: [40903634]
    value: [4.32457]
  target_step: 400
  workers:
    compute: [37.9927, 37.8146, 37.8905, 38.0215]
    transfer: [0.946283, 0.946283, 0.946283, 0.946283]
    waiting: [0.32939, 0.507507, 0.431633, 0.300578]
  checks: {lateness: 0.0, queueing: 0.0235709, port_bytes_over_payload: 1.16932}
  quality:
    reached: true
    steps: 400.0
    seconds: 39.783
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.46431, value: 4.32457, seconds: 39.783, loss_bound: 0.0753429}
    gap: -0.0592819
    ddp_loss: 1.5236
    ddp_value: 4.58869
    ideal_seconds: 35.7818
    slowness: 20.0
evaluation: {value: 4.36846}
