format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 30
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
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 9b019ac544df4667a0c8e27a1249dc9a
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [28.4728]
    bytes_sent: [21711432]
    value: [5.10345]
  target_step: 400
  workers:
    compute: [26.3127, 26.2182, 26.3065, 26.2992]
    transfer: [1.09118, 1.09118, 1.09118, 1.09118]
    waiting: [0.3908, 0.485301, 0.397002, 0.404293]
  checks: {lateness: 5.45848e-05, queueing: 0.0433351, port_bytes_over_payload: 1.2728}
  quality:
    reached: true
    steps: 400.0
    seconds: 28.4728
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.62992, value: 5.10345, seconds: 28.4728, loss_bound: 0.103917}
    gap: -0.0360512
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.13317}
