format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 162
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
  seed: 2
  timing: emulated
result:
  id: 5beedd9b5d0648dba1c63d10afc6ab11
  status: ok
  valid: true
  curve:
    step: [482]
    samples: [15424]
    seconds: [48.0896]
    bytes_sent: [24550396]
    value: [5.39724]
  target_step: 482
  workers:
    compute: [45.0248, 44.7937, 45.1874, 32.8857]
    transfer: [1.37468, 1.37468, 1.37468, 1.37468]
    waiting: [1.43462, 1.66573, 1.27208, 13.5738]
  checks: {lateness: 0.0, queueing: 0.023811, port_bytes_over_payload: 1.55865}
  quality:
    reached: true
    steps: 479.557
    seconds: 47.8585
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.75148, value: 5.7631, seconds: 40.3325}
    - {steps: 482, loss: 1.68589, value: 5.39724, seconds: 48.0896}
    - {steps: 559, loss: 1.63658, value: 5.13759, seconds: 55.5146}
    gap: 0.00816309
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.42407}
