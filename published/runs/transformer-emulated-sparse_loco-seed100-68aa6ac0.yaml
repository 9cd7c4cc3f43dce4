format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 9a92a0232f3d1d30def092305d219ba940939d70, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 106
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
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: e15c68242da947fcb119b1b067461899
  status: ok
  valid: true
  curve:
    step: [492]
    samples: [15744]
    seconds: [34.2931]
    bytes_sent: [70615283]
    value: [5.45722]
  target_step: 492
  workers:
    compute: [31.0908, 31.2494, 30.7788, 31.229]
    transfer: [1.83979, 1.83979, 1.83979, 1.83979]
    waiting: [1.13187, 0.973212, 1.44386, 0.993676]
  checks: {lateness: 9.44463e-05, queueing: 0.09828, port_bytes_over_payload: 1.15296}
  quality:
    reached: true
    steps: 488.975
    seconds: 34.0864
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76278, value: 5.82863, seconds: 28.0099}
    - {steps: 492, loss: 1.69694, value: 5.45722, seconds: 34.2931}
    - {steps: 559, loss: 1.65909, value: 5.25453, seconds: 39.0313}
    gap: 0.00798869
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.49826}
