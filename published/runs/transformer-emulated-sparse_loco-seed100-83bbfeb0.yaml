format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 126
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
    name: sparse_loco
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 3, density: 0.075, outer_lr: 1.2, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: b822ce24a4f548539637b17a0db44a5f
  status: ok
  valid: true
  curve:
    step: [594]
    samples: [19008]
    seconds: [41.4089]
    bytes_sent: [30235990]
    value: [5.22166]
  target_step: 594
  workers:
    compute: [38.0749, 37.8021, 37.7853, 37.9298]
    transfer: [2.01682, 2.01682, 2.01682, 2.01682]
    waiting: [1.08744, 1.36027, 1.37711, 1.23254]
  checks: {lateness: 4.66773e-05, queueing: 0.0573796, port_bytes_over_payload: 1.55967}
  quality:
    reached: true
    steps: 512.215
    seconds: 35.7718
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77616, value: 5.90712, seconds: 27.8933}
    - {steps: 512, loss: 1.69903, value: 5.46865, seconds: 35.757}
    - {steps: 594, loss: 1.65282, value: 5.22166, seconds: 41.4089}
    gap: -0.0361364
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.27547}
