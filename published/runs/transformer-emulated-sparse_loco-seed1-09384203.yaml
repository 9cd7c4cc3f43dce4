format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: ce0335641aed87aded467b75eca5ded23b83514f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 104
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
  seed: 1
  timing: emulated
result:
  id: a8e2b970bd1c4b1aa5d4cad89727b3be
  status: ok
  valid: true
  curve:
    step: [561]
    samples: [17952]
    seconds: [38.6485]
    bytes_sent: [80341044]
    value: [5.12894]
  target_step: 561
  workers:
    compute: [35.1016, 35.1219, 35.1763, 35.1684]
    transfer: [1.91692, 1.91692, 1.91692, 1.91692]
    waiting: [1.41958, 1.39936, 1.34494, 1.35282]
  checks: {lateness: 0.0, queueing: 0.0714951, port_bytes_over_payload: 1.15102}
  quality:
    reached: true
    steps: 492.174
    seconds: 33.8709
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.74055, value: 5.70045, seconds: 27.7437}
    - {steps: 492, loss: 1.67603, value: 5.34429, seconds: 33.8588}
    - {steps: 561, loss: 1.6349, value: 5.12894, seconds: 38.6485}
    gap: -0.031069
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.18205}
