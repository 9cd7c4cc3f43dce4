format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: a65138289c4676a3a8cb5def80a6ecbdc1a05268, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 196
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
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
  id: 58db911d844c4daa8ec0afccd13da1b7
  status: ok
  valid: true
  curve:
    step: [528]
    samples: [16896]
    seconds: [52.4125]
    bytes_sent: [21109524]
    value: [5.38015]
  target_step: 528
  workers:
    compute: [48.3878, 48.3758, 48.8412, 35.9184]
    transfer: [1.63525, 1.63525, 1.63525, 1.63525]
    waiting: [2.10747, 2.11949, 1.65403, 14.5768]
  checks: {lateness: 0.0, queueing: 0.0287619, port_bytes_over_payload: 1.86442}
  quality:
    reached: true
    steps: 520.739
    seconds: 51.7132
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78213, value: 5.94248, seconds: 40.0846}
    - {steps: 528, loss: 1.68272, value: 5.38015, seconds: 52.4125}
    - {steps: 643, loss: 1.62042, value: 5.05524, seconds: 63.3524}
    gap: 0.00499213
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.42853}
