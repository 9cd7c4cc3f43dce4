format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 98
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: schedule_free, lr: 0.02, warmup: 0.1}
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
  id: fede3a72a5254b38a4b70360ea789060
  status: ok
  valid: true
  curve:
    step: [436]
    samples: [13952]
    seconds: [44.9192]
    bytes_sent: [24628956]
    value: [4.83993]
  target_step: 436
  workers:
    compute: [41.7769, 41.6796, 41.6636, 41.6541]
    transfer: [2.11192, 2.11192, 2.11192, 2.11192]
    waiting: [0.300377, 0.397688, 0.413704, 0.423247]
  checks: {lateness: 0.0, queueing: 0.02137, port_bytes_over_payload: 1.30099}
  quality:
    reached: true
    steps: 413.741
    seconds: 42.701
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.60146, value: 4.96028, seconds: 41.3316, loss_bound: 0.148992}
    - {steps: 436, loss: 1.5769, value: 4.83993, seconds: 44.9192, loss_bound: 0.139911}
    gap: -0.00498557
    ddp_loss: 1.58189
    ddp_value: 4.86412
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 4.89825}
