format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 50
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: lion, lr: 0.004, warmup: 0.1}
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
  seed: 2
  timing: emulated
result:
  id: 36b77a4509fe4bce90496559ca3e5c1d
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.6477]
    bytes_sent: [21959506]
    value: [6.11576]
  target_step: 400
  workers:
    compute: [38.1519, 38.0916, 38.0915, 38.2172]
    transfer: [1.37116, 1.37116, 1.37116, 1.37116]
    waiting: [0.392237, 0.452553, 0.452601, 0.326931]
  checks: {lateness: 0.0, queueing: 0.0234388, port_bytes_over_payload: 1.30421}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.6477
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.81087, value: 6.11576, seconds: 40.6477, loss_bound: 0.0576752}
    gap: -0.0108682
    ddp_loss: 1.82174
    ddp_value: 6.18259
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 6.14881}
