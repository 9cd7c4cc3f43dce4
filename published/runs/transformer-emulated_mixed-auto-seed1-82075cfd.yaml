format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 95
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adagrad, lr: 0.06, warmup: 0.1}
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
  id: 9ed950036e7b41ec8f78de3901bd2e54
  status: ok
  valid: true
  curve:
    step: [432]
    samples: [13824]
    seconds: [43.6045]
    bytes_sent: [22277594]
    value: [5.75686]
  target_step: 432
  workers:
    compute: [41.0167, 41.179, 40.9812, 41.1507]
    transfer: [1.37021, 1.37021, 1.37021, 1.37021]
    waiting: [0.483005, 0.32078, 0.518566, 0.34904]
  checks: {lateness: 0.0, queueing: 0.0206419, port_bytes_over_payload: 1.32779}
  quality:
    reached: true
    steps: 423.611
    seconds: 42.7648
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.761, value: 5.81827, seconds: 40.4015, loss_bound: 0.387419}
    - {steps: 432, loss: 1.75039, value: 5.75686, seconds: 43.6045, loss_bound: 0.205039}
    gap: 0.00724661
    ddp_loss: 1.74314
    ddp_value: 5.71529
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.82145}
