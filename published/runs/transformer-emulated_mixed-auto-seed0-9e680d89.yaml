format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: e1bbf11d4d3368670fe6118d23969e43051ef8c8, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 59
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
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  timing: emulated
result:
  id: 662f0d4664ed41afbaa07b0df35d8aeb
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [41.2785]
    bytes_sent: [74468605]
    value: [5.00698]
  target_step: 400
  workers:
    compute: [39.0541, 38.7503, 38.7902, 38.9359]
    transfer: [1.17056, 1.17056, 1.17056, 1.17056]
    waiting: [0.573459, 0.877265, 0.837413, 0.691645]
  checks: {lateness: 0.00070282, queueing: 0.0542222, port_bytes_over_payload: 1.0815}
  quality:
    reached: true
    steps: 400.0
    seconds: 41.2785
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.61083, value: 5.00698, seconds: 41.2785, loss_bound: 0.0744759}
    gap: -0.0697833
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.02879}
