format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: a65138289c4676a3a8cb5def80a6ecbdc1a05268, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 0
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
    strategy: {_target_: synclab.DiLoCoStrategy, every: 16, outer_lr: 0.7, outer_momentum: 0.9}
    baseline: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 2
  timing: emulated
result:
  id: 423967710ab54e97a8e28e0f15522239
  status: ok
  valid: true
  curve:
    step: [957]
    samples: [30624]
    seconds: [252.82]
    bytes_sent: [157247496]
    value: [5.29951]
  target_step: 957
  checks: {lateness: 0.0, queueing: 0.000542305, port_bytes_over_payload: 1.05641}
  quality:
    reached: true
    steps: 915.61
    seconds: 241.889
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.06343, value: 7.8729, seconds: 105.718}
    - {steps: 957, loss: 1.66761, value: 5.29951, seconds: 252.82}
    - {steps: 1200, loss: 1.59022, value: 4.90483, seconds: 316.868}
    gap: -0.0101107
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 5.0
  workers: {}
evaluation: {value: 5.31359}
