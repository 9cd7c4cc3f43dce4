format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: ce0335641aed87aded467b75eca5ded23b83514f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 54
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
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 1
  timing: emulated
result:
  id: d795971df5d24e219b1dd53b1dd9cd58
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.36]
    bytes_sent: [76005702]
    value: [4.94311]
  target_step: 400
  workers:
    compute: [38.3512, 38.4028, 38.273, 38.2684]
    transfer: [0.892131, 0.892131, 0.892131, 0.892131]
    waiting: [0.480292, 0.42871, 0.558566, 0.563176]
  checks: {lateness: 0.00161256, queueing: 0.0412646, port_bytes_over_payload: 1.10105}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.36
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.59799, value: 4.94311, seconds: 40.36, loss_bound: 0.0737616}
    gap: -0.0679739
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 4.99365}
