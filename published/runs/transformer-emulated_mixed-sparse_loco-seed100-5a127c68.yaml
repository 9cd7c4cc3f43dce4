format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 5fd77be1a65f140a01cdfd3fa98cfd6ea26c3400, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 156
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: c17cf22a0dbd4d2b8f6e9bdd051619b6
  status: ok
  valid: true
  curve:
    step: [478]
    samples: [15296]
    seconds: [49.8985]
    bytes_sent: [39282479]
    value: [5.4677]
  target_step: 478
  workers:
    compute: [44.3765, 44.7691, 37.56, 45.6186]
    transfer: [2.62553, 2.62553, 2.62553, 2.62553]
    waiting: [2.54516, 2.15259, 9.36169, 1.30311]
  checks: {lateness: 0.00113394, queueing: 0.104768, port_bytes_over_payload: 1.3097}
  quality:
    reached: true
    steps: 477.938
    seconds: 49.8917
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.75876, value: 5.80525, seconds: 41.3025}
    - {steps: 478, loss: 1.69886, value: 5.4677, seconds: 49.8985}
    - {steps: 549, loss: 1.65247, value: 5.21984, seconds: 57.1062}
    gap: 0.00990665
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 5.5031}
