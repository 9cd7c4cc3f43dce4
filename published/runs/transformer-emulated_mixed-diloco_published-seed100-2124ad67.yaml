format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 18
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
    name: diloco_published
    strategy: {_target_: synclab.DiLoCoStrategy, every: 32, outer_lr: 0.7, outer_momentum: 0.9}
    baseline: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: a3a5cd4bf8084bcbbbe956dfb1a51f2d
  status: ok
  valid: true
  curve:
    step: [1080]
    samples: [34560]
    seconds: [256.675]
    bytes_sent: [89111688]
    value: [5.32646]
  target_step: 1080
  checks: {lateness: 0.0, queueing: 0.00726829, port_bytes_over_payload: 1.03552}
  quality:
    reached: true
    steps: 1023.73
    seconds: 243.316
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.15935, value: 8.66552, seconds: 95.2377}
    - {steps: 1080, loss: 1.67269, value: 5.32646, seconds: 256.675}
    - {steps: 1200, loss: 1.64992, value: 5.20655, seconds: 285.18}
    gap: -0.0162655
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 0.5
  workers: {}
evaluation: {value: 5.35968}
