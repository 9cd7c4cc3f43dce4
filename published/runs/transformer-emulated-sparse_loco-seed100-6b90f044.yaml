format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 115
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
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: a0af6258329347e68ffea18160dbbc9b
  status: ok
  valid: true
  curve:
    step: [512]
    samples: [16384]
    seconds: [36.1183]
    bytes_sent: [41842400]
    value: [5.45516]
  target_step: 512
  workers:
    compute: [32.1132, 32.3649, 32.2239, 32.3115]
    transfer: [2.16091, 2.16091, 2.16091, 2.16091]
    waiting: [1.61897, 1.36726, 1.5083, 1.42061]
  checks: {lateness: 0.000302525, queueing: 0.091047, port_bytes_over_payload: 1.30313}
  quality:
    reached: true
    steps: 508.492
    seconds: 35.8914
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78059, value: 5.93335, seconds: 28.8732}
    - {steps: 512, loss: 1.69656, value: 5.45516, seconds: 36.1183}
    - {steps: 607, loss: 1.64213, value: 5.16614, seconds: 43.5323}
    gap: 0.00761008
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.50463}
