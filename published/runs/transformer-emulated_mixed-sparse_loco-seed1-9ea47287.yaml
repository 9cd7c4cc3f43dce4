format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 93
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
  seed: 1
  timing: emulated
result:
  id: 494d25eb92ad47b8a829c60b8888922c
  status: ok
  valid: true
  curve:
    step: [512]
    samples: [16384]
    seconds: [50.3895]
    bytes_sent: [73484132]
    value: [5.18105]
  target_step: 512
  workers:
    compute: [47.0016, 47.1536, 47.5193, 34.5962]
    transfer: [1.27257, 1.27257, 1.27257, 1.27257]
    waiting: [1.91796, 1.76592, 1.4003, 14.3234]
  checks: {lateness: 0.0, queueing: 0.0439805, port_bytes_over_payload: 1.15312}
  quality:
    reached: true
    steps: 462.947
    seconds: 45.7325
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.72078, value: 5.58886, seconds: 39.7562}
    - {steps: 512, loss: 1.64501, value: 5.18105, seconds: 50.3895}
    gap: -0.0209612
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.23441}
