format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 50
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: radam, lr: 0.01, warmup: 0.1}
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
  id: e7d697aabbaf42cd815cd08833371c5d
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.7065]
    bytes_sent: [22116709]
    value: [5.07101]
  target_step: 400
  workers:
    compute: [38.2473, 38.1966, 38.2292, 38.2494]
    transfer: [1.37512, 1.37512, 1.37512, 1.37512]
    waiting: [0.37387, 0.424567, 0.391966, 0.371707]
  checks: {lateness: 0.0, queueing: 0.0221071, port_bytes_over_payload: 1.31384}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.7065
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.62354, value: 5.07101, seconds: 40.7065, loss_bound: 0.120581}
    gap: -0.0565232
    ddp_loss: 1.68006
    ddp_value: 5.3659
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.10333}
