format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 32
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
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  timing: emulated
result:
  id: 25d5b6839cac436c861281fbae6e658a
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [28.8891]
    bytes_sent: [71979068]
    value: [4.94161]
  target_step: 400
  workers:
    compute: [26.5317, 26.6179, 26.5329, 26.6967]
    transfer: [1.04878, 1.04878, 1.04878, 1.04878]
    waiting: [0.932127, 0.845983, 0.930944, 0.767154]
  checks: {lateness: 0.00561681, queueing: 0.0872874, port_bytes_over_payload: 1.07201}
  quality:
    reached: true
    steps: 400.0
    seconds: 28.8891
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.59769, value: 4.94161, seconds: 28.8891, loss_bound: 0.111255}
    gap: -0.0829251
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 4.97125}
