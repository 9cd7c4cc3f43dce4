format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.lstm: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 24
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
  seed: 1
  timing: emulated
result:
  id: 871f31a35b2f487eb24f5321a5e4709e
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [39.8588]
    bytes_sent: [41962192]
    value: [4.28721]
  target_step: 400
  workers:
    compute: [38.0045, 38.0783, 38.0024, 38.0603]
    transfer: [0.970788, 0.970788, 0.970788, 0.970788]
    waiting: [0.357065, 0.28326, 0.359186, 0.301282]
  checks: {lateness: 0.0, queueing: 0.0201509, port_bytes_over_payload: 1.17202}
  quality:
    reached: true
    steps: 400.0
    seconds: 39.8588
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.45564, value: 4.28721, seconds: 39.8588, loss_bound: 0.0883382}
    gap: -0.0529467
    ddp_loss: 1.50858
    ddp_value: 4.52032
    ideal_seconds: 35.7818
    slowness: 20.0
evaluation: {value: 4.34552}
