format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9a92a0232f3d1d30def092305d219ba940939d70, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 153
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
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 100
  timing: emulated
result:
  id: 7a57710ae5804de1a7ec0e1ced165b71
  status: ok
  valid: true
  curve:
    step: [497]
    samples: [15904]
    seconds: [49.6074]
    bytes_sent: [30625788]
    value: [5.44862]
  target_step: 497
  workers:
    compute: [45.7892, 45.7579, 46.3761, 33.5094]
    transfer: [1.72288, 1.72288, 1.72288, 1.72288]
    waiting: [1.89952, 1.93086, 1.31266, 14.1793]
  checks: {lateness: 0.0, queueing: 0.0527089, port_bytes_over_payload: 1.45806}
  quality:
    reached: true
    steps: 491.938
    seconds: 49.1193
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77043, value: 5.87341, seconds: 40.2547}
    - {steps: 497, loss: 1.69536, value: 5.44862, seconds: 49.6074}
    - {steps: 579, loss: 1.64848, value: 5.19905, seconds: 57.6296}
    gap: 0.00641096
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.49397}
