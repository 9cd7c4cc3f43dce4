format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 2
  timing: emulated
result:
  id: 83b51d6e99c54579a284a3be8c2935e5
  status: ok
  valid: true
  curve:
    step: [484]
    samples: [15488]
    seconds: [47.7519]
    bytes_sent: [69455287]
    value: [5.40519]
  target_step: 484
  workers:
    compute: [44.4235, 44.4984, 44.9175, 32.7635]
    transfer: [1.2361, 1.2361, 1.2361, 1.2361]
    waiting: [1.91775, 1.84287, 1.42379, 13.5777]
  checks: {lateness: 0.0, queueing: 0.041168, port_bytes_over_payload: 1.15268}
  quality:
    reached: true
    steps: 483.526
    seconds: 47.7066
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74877, value: 5.74753, seconds: 39.712}
    - {steps: 484, loss: 1.68736, value: 5.40519, seconds: 47.7519}
    - {steps: 552, loss: 1.64525, value: 5.18231, seconds: 54.5751}
    gap: 0.00963497
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.42989}
