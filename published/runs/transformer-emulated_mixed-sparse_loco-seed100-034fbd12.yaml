format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 148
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: 5220f8d572cc4cd681d569946981d5ff
  status: ok
  valid: true
  curve:
    step: [554]
    samples: [17728]
    seconds: [54.8929]
    bytes_sent: [28094161]
    value: [5.249]
  target_step: 554
  workers:
    compute: [50.8987, 50.9226, 51.1947, 37.7197]
    transfer: [1.66112, 1.66112, 1.66112, 1.66112]
    waiting: [2.07591, 2.05196, 1.77987, 15.2549]
  checks: {lateness: 0.0, queueing: 0.0278066, port_bytes_over_payload: 1.5532}
  quality:
    reached: true
    steps: 487.101
    seconds: 48.6996
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76073, value: 5.81667, seconds: 40.3349}
    - {steps: 487, loss: 1.69897, value: 5.4683, seconds: 48.6902}
    - {steps: 554, loss: 1.65804, value: 5.249, seconds: 54.8929}
    gap: -0.0309144
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.29063}
