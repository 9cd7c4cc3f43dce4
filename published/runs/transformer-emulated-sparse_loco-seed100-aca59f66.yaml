format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: e1bbf11d4d3368670fe6118d23969e43051ef8c8, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 118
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: eb0096427da549bd8a63647b66ac05fa
  status: ok
  valid: true
  curve:
    step: [517]
    samples: [16544]
    seconds: [37.2802]
    bytes_sent: [31642207]
    value: [5.45334]
  target_step: 517
  workers:
    compute: [33.4625, 33.1946, 33.2692, 33.4137]
    transfer: [2.40063, 2.40063, 2.40063, 2.40063]
    waiting: [1.13794, 1.40583, 1.33124, 1.18675]
  checks: {lateness: 0.000750571, queueing: 0.105035, port_bytes_over_payload: 1.44843}
  quality:
    reached: true
    steps: 512.899
    seconds: 36.9884
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78237, value: 5.9439, seconds: 28.9563}
    - {steps: 517, loss: 1.69623, value: 5.45334, seconds: 37.2802}
    - {steps: 612, loss: 1.64407, value: 5.17618, seconds: 44.7325}
    gap: 0.00727654
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.50873}
