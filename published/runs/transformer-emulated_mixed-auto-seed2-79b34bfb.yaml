format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 49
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
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0, latency: 90 ms}
  seed: 2
  timing: emulated
result:
  id: d6d61dc315eb4e878d5318328267c47c
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [45.6089]
    bytes_sent: [19075563]
    value: [5.30573]
  target_step: 400
  workers:
    compute: [38.3624, 38.4403, 38.562, 38.8114]
    transfer: [1.9241, 1.9241, 1.9241, 1.9241]
    waiting: [0.856412, 0.778518, 0.656856, 0.407501]
  checks: {lateness: 0.0, queueing: 0.0239141, port_bytes_over_payload: 1.29952}
  quality:
    reached: true
    steps: 400.0
    seconds: 45.6089
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.66879, value: 5.30573, seconds: 45.6089, loss_bound: 0.0661886}
    gap: -0.00893784
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.34507}
