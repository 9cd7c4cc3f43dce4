format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 275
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
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: f37d1688d04245e9ad0ec8548f8d34f6
  status: ok
  valid: true
  curve:
    step: [492]
    samples: [15744]
    seconds: [91.8176]
    bytes_sent: [73279799]
    value: [5.45722]
  target_step: 492
  workers:
    compute: [32.0214, 31.8849, 31.915, 31.9297]
    transfer: [56.6463, 56.6463, 56.6463, 56.6463]
    waiting: [2.83524, 2.97173, 2.94165, 2.92691]
  checks: {lateness: 0.0, queueing: 0.0320696, port_bytes_over_payload: 1.19646}
  quality:
    reached: true
    steps: 488.975
    seconds: 91.2499
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76278, value: 5.82863, seconds: 74.553}
    - {steps: 492, loss: 1.69694, value: 5.45722, seconds: 91.8176}
    - {steps: 559, loss: 1.65909, value: 5.25453, seconds: 103.962}
    gap: 0.00798869
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.49826}
