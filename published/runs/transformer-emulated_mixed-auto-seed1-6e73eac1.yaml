format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 75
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
    search: {first: 0.75}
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
  id: 7f0eb34e268542f191a50992223fc33c
  status: ok
  valid: true
  curve:
    step: [351]
    samples: [11232]
    seconds: [35.7484]
    bytes_sent: [19251103]
    value: [5.21801]
  target_step: 351
  workers:
    compute: [33.415, 33.2992, 33.3308, 33.4801]
    transfer: [1.28995, 1.28995, 1.28995, 1.28995]
    waiting: [0.315763, 0.431624, 0.399987, 0.250699]
  checks: {lateness: 0.0, queueing: 0.0200716, port_bytes_over_payload: 1.30821}
  quality:
    reached: true
    steps: 325.213
    seconds: 33.2437
    obtained: whole
    attempts:
    - {steps: 300, loss: 1.70109, value: 5.47993, seconds: 30.7948, loss_bound: 0.100228}
    - {steps: 351, loss: 1.65212, value: 5.21801, seconds: 35.7484, loss_bound: 0.107275}
    gap: -0.0138525
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.2766}
