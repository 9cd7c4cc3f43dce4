format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 117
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 3, density: 0.0625, outer_lr: 1.2, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 373f15a002404f32b8296228ebf1718d
  status: ok
  valid: true
  curve:
    step: [513]
    samples: [16416]
    seconds: [35.3437]
    bytes_sent: [23815965]
    value: [5.3984]
  target_step: 513
  workers:
    compute: [32.3623, 32.3687, 32.3399, 32.2324]
    transfer: [1.62139, 1.62139, 1.62139, 1.62139]
    waiting: [1.11096, 1.1045, 1.1333, 1.24089]
  checks: {lateness: 0.0, queueing: 0.0530561, port_bytes_over_payload: 1.63649}
  quality:
    reached: true
    steps: 506.756
    seconds: 34.9392
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.77678, value: 5.91077, seconds: 28.0224}
    - {steps: 513, loss: 1.6861, value: 5.3984, seconds: 35.3437}
    - {steps: 619, loss: 1.62555, value: 5.08122, seconds: 42.7338}
    gap: 0.00548756
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.41655}
