format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 036a17d3e67dd01bff25222b638075c790db9707-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 144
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 3, density: 0.075, outer_lr: 1.2, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: de8ab2f164bb46edb333cf8a6c4fd511
  status: ok
  valid: true
  curve:
    step: [473]
    samples: [15136]
    seconds: [47.4111]
    bytes_sent: [24100217]
    value: [5.33301]
  target_step: 473
  workers:
    compute: [44.2838, 43.9663, 44.3516, 32.3443]
    transfer: [1.41207, 1.41207, 1.41207, 1.41207]
    waiting: [1.41836, 1.73588, 1.35056, 13.3579]
  checks: {lateness: 0.0, queueing: 0.0299472, port_bytes_over_payload: 1.55896}
  quality:
    reached: true
    steps: 470.013
    seconds: 47.1209
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.7269, value: 5.6232, seconds: 40.317}
    - {steps: 473, loss: 1.67392, value: 5.33301, seconds: 47.4111}
    - {steps: 527, loss: 1.64294, value: 5.17035, seconds: 52.6477}
    gap: 0.00794804
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.38611}
