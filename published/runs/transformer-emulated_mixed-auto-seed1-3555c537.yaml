format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 301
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
  algorithm:
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 0.05859 Mbit/s, slowness: 1000.0}
  seed: 1
  timing: emulated
result:
  id: 601ac4f8798c449885cd9b2cedef4a90
  status: ok
  valid: true
  curve:
    step: [780]
    samples: [24960]
    seconds: [97.5188]
    bytes_sent: [2463861]
    value: [5.21109]
  target_step: 780
  workers:
    compute: [77.8961, 78.164, 78.3342, 77.9038]
    transfer: [9.35498, 9.35498, 9.35498, 9.35498]
    waiting: [0.97654, 0.708681, 0.538489, 0.968824]
  checks: {lateness: 0.0, queueing: 0.00709303, port_bytes_over_payload: 1.39779}
  quality:
    reached: true
    steps: 733.344
    seconds: 92.717
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.92288, value: 6.84065, seconds: 58.4098}
    - {steps: 780, loss: 1.65079, value: 5.21109, seconds: 97.5188}
    - {steps: 1200, loss: 1.51674, value: 4.55735, seconds: 140.949}
    gap: -0.0151794
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 1000.0
evaluation: {value: 5.25607}
