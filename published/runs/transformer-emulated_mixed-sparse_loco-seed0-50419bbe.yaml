format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 146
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
  timing: emulated
result:
  id: a3b1dbb9862545aa9a1eb036db63222c
  status: ok
  valid: true
  curve:
    step: [477]
    samples: [15264]
    seconds: [47.9761]
    bytes_sent: [24419007]
    value: [5.40994]
  target_step: 477
  workers:
    compute: [44.2682, 44.4145, 45.1555, 32.6809]
    transfer: [1.51816, 1.51816, 1.51816, 1.51816]
    waiting: [1.88001, 1.73372, 0.992678, 13.4672]
  checks: {lateness: 0.0, queueing: 0.0275999, port_bytes_over_payload: 1.56642}
  quality:
    reached: true
    steps: 473.827
    seconds: 47.6572
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74967, value: 5.75269, seconds: 40.2376}
    - {steps: 477, loss: 1.68824, value: 5.40994, seconds: 47.9761}
    - {steps: 547, loss: 1.64471, value: 5.1795, seconds: 54.3342}
    gap: 0.00762177
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.42562}
