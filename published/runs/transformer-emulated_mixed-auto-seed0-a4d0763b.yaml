format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 74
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
  timing: emulated
result:
  id: 1d03b2d89b914f87b1645e9240a8fb32
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [45.0625]
    bytes_sent: [18447532]
    value: [5.23864]
  target_step: 400
  workers:
    compute: [38.3081, 38.4208, 38.4373, 38.3047]
    transfer: [1.84404, 1.84404, 1.84404, 1.84404]
    waiting: [0.533087, 0.420368, 0.403865, 0.536466]
  checks: {lateness: 0.0, queueing: 0.0109421, port_bytes_over_payload: 1.2426}
  quality:
    reached: true
    steps: 400.0
    seconds: 45.0625
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.65606, value: 5.23864, seconds: 45.0625, loss_bound: 0.0485966}
    gap: -0.0245531
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.26022}
