format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 217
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
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: 3dded2396bcf4bf085b3651c1d1bd484
  status: ok
  valid: true
  curve:
    step: [481]
    samples: [15392]
    seconds: [70.8978]
    bytes_sent: [40100788]
    value: [5.44095]
  target_step: 481
  workers:
    compute: [44.8934, 44.8979, 45.4275, 32.8031]
    transfer: [22.4643, 22.4643, 22.4643, 22.4643]
    waiting: [3.22449, 3.21998, 2.69034, 15.3147]
  checks: {lateness: 3.51987e-05, queueing: 0.0355649, port_bytes_over_payload: 1.3287}
  quality:
    reached: true
    steps: 474.503
    seconds: 69.9503
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76105, value: 5.81853, seconds: 59.0845}
    - {steps: 481, loss: 1.69395, value: 5.44095, seconds: 70.8978}
    - {steps: 555, loss: 1.65036, value: 5.20885, seconds: 81.4212}
    gap: 0.00500262
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.48556}
