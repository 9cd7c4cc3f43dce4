format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 152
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
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 100
  timing: emulated
result:
  id: fee277611bfd4f22a67a133ccfa886a5
  status: ok
  valid: true
  curve:
    step: [545]
    samples: [17440]
    seconds: [55.8273]
    bytes_sent: [79658069]
    value: [5.2061]
  target_step: 545
  workers:
    compute: [50.2089, 50.3583, 50.6979, 35.913]
    transfer: [2.62376, 2.62376, 2.62376, 2.62376]
    waiting: [2.53073, 2.38131, 2.04176, 16.8266]
  checks: {lateness: 0.00037292, queueing: 0.105126, port_bytes_over_payload: 1.17461}
  quality:
    reached: true
    steps: 474.818
    seconds: 48.405
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.7572, value: 5.79618, seconds: 41.4529}
    - {steps: 473, loss: 1.70027, value: 5.47541, seconds: 48.2127}
    - {steps: 545, loss: 1.64983, value: 5.2061, seconds: 55.8273}
    gap: -0.0391202
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.24255}
