format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 52
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: nadam, lr: 0.01, warmup: 0.1}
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
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: e814aeccdf98409aa05e529f5a552ecf
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.886]
    bytes_sent: [22257680]
    value: [5.11814]
  target_step: 400
  workers:
    compute: [38.2952, 38.4619, 38.2985, 38.2439]
    transfer: [1.42691, 1.42691, 1.42691, 1.42691]
    waiting: [0.472863, 0.306196, 0.469584, 0.524227]
  checks: {lateness: 0.0, queueing: 0.0250919, port_bytes_over_payload: 1.31375}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.886
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.63279, value: 5.11814, seconds: 40.886, loss_bound: 0.11849}
    gap: -0.010424
    ddp_loss: 1.64321
    ddp_value: 5.17177
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.16407}
