format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 123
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
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: 7f9cc8b7210745f8a790a10ffd729b08
  status: ok
  valid: true
  curve:
    step: [696]
    samples: [22272]
    seconds: [49.2796]
    bytes_sent: [27965902]
    value: [5.06708]
  target_step: 696
  workers:
    compute: [44.6395, 44.7979, 44.5346, 44.9979]
    transfer: [2.67788, 2.67788, 2.67788, 2.67788]
    waiting: [1.7308, 1.57236, 1.83572, 1.37239]
  checks: {lateness: 0.000520001, queueing: 0.0760894, port_bytes_over_payload: 1.87758}
  quality:
    reached: true
    steps: 557.765
    seconds: 39.9238
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.81049, value: 6.11341, seconds: 28.695}
    - {steps: 556, loss: 1.69999, value: 5.4739, seconds: 39.8043}
    - {steps: 696, loss: 1.62277, value: 5.06708, seconds: 49.2796}
    gap: -0.0661862
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.12794}
