format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9cc1577d8f22284ba7b2cb97dce83e2ff6375e86, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 141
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  timing: emulated
result:
  id: 1062096f9f0a4155875a7e26afa7b597
  status: ok
  valid: true
  curve:
    step: [467]
    samples: [14944]
    seconds: [46.1303]
    bytes_sent: [68236834]
    value: [5.40674]
  target_step: 467
  workers:
    compute: [42.6015, 42.549, 43.0931, 31.2327]
    transfer: [1.32295, 1.32295, 1.32295, 1.32295]
    waiting: [2.04748, 2.09996, 1.55584, 13.4163]
  checks: {lateness: 0.0, queueing: 0.0414437, port_bytes_over_payload: 1.17352}
  quality:
    reached: true
    steps: 463.201
    seconds: 45.7658
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74301, value: 5.71454, seconds: 39.7018}
    - {steps: 467, loss: 1.68765, value: 5.40674, seconds: 46.1303}
    - {steps: 530, loss: 1.64808, value: 5.197, seconds: 52.2376}
    gap: 0.00703013
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.42689}
