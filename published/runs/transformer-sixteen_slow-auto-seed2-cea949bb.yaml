format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 866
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
    name: sixteen_slow
    nodes: 16
    speeds: [0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05]
    network: {bandwidth: 0.2873 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: c27b56a538f145d197985637e1aa80f4
  status: ok
  valid: true
  curve:
    step: [514]
    samples: [65792]
    seconds: [275.951]
    bytes_sent: [144656497]
    value: [4.26703]
  target_step: 514
  workers:
    compute: [257.674, 257.316, 257.574, 257.207, 257.731, 257.269, 255.611, 255.586, 259.246, 255.955, 255.637,
      259.589, 256.213, 256.279, 256.161, 256.689]
    transfer: [6.57862, 6.57862, 6.57862, 6.57862, 6.57862, 6.57862, 6.57862, 6.57862, 6.57862, 6.57862, 6.57862,
      6.57862, 6.57862, 6.57862, 6.57862, 6.57862]
    waiting: [3.19646, 3.55471, 3.29677, 3.66331, 3.13966, 3.60156, 5.25924, 5.28477, 1.6243, 4.91504, 5.23356,
      1.28168, 4.657, 4.59087, 4.70951, 4.18156]
  checks: {lateness: 0.0023451, queueing: 0.0154174, port_bytes_over_payload: 1.81878}
  quality:
    reached: true
    steps: 508.315
    seconds: 273.176
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.53135, value: 4.62443, seconds: 220.294, loss_bound: 0.0835577}
    - {steps: 514, loss: 1.45092, value: 4.26703, seconds: 275.951, loss_bound: 0.110551}
    - {steps: 593, loss: 1.41028, value: 4.09711, seconds: 316.231, loss_bound: 0.13449}
    gap: 0.0063827
    ddp_loss: 1.44454
    ddp_value: 4.23988
    ideal_seconds: 182.4
    slowness: 50.0
evaluation: {value: 4.3172}
