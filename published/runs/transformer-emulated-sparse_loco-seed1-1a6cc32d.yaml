format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 123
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 3, density: 0.0625, outer_lr: 1.2, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 297516bc33b440539454e312fa5cf615
  status: ok
  valid: true
  curve:
    step: [578]
    samples: [18496]
    seconds: [40.2331]
    bytes_sent: [26922144]
    value: [5.14054]
  target_step: 578
  workers:
    compute: [36.8598, 36.9199, 36.8562, 36.9078]
    transfer: [1.94603, 1.94603, 1.94603, 1.94603]
    waiting: [1.19045, 1.13037, 1.1941, 1.14247]
  checks: {lateness: 2.10515e-05, queueing: 0.05267, port_bytes_over_payload: 1.64311}
  quality:
    reached: true
    steps: 508.24
    seconds: 35.2406
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74719, value: 5.73847, seconds: 27.8611}
    - {steps: 508, loss: 1.67606, value: 5.34446, seconds: 35.2234}
    - {steps: 578, loss: 1.63716, value: 5.14054, seconds: 40.2331}
    gap: -0.0288098
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.19168}
