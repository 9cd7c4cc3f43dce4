format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 172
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: d0e13786bd0d49b9a7f6d811596cdf94
  status: ok
  valid: true
  curve:
    step: [497]
    samples: [15904]
    seconds: [55.7402]
    bytes_sent: [31137537]
    value: [5.4591]
  target_step: 497
  workers:
    compute: [42.4501, 45.5008, 45.7518, 46.3524]
    transfer: [6.32203, 6.32203, 6.32203, 6.32203]
    waiting: [6.64359, 3.59288, 3.34192, 2.74135]
  checks: {lateness: 0.000143455, queueing: 0.0596977, port_bytes_over_payload: 1.48243}
  quality:
    reached: true
    steps: 494.621
    seconds: 55.5031
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77053, value: 5.87396, seconds: 46.0729}
    - {steps: 497, loss: 1.69728, value: 5.4591, seconds: 55.7402}
    - {steps: 579, loss: 1.64821, value: 5.19767, seconds: 64.732}
    gap: 0.00833142
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.51014}
