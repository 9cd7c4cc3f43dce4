format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 318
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
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 0.05859 Mbit/s, slowness: 1000.0}
  seed: 2
  timing: emulated
result:
  id: e285aacc83f645eaa3bee8ec9bd66a33
  status: ok
  valid: true
  curve:
    step: [768]
    samples: [24576]
    seconds: [95.4294]
    bytes_sent: [2470524]
    value: [5.31784]
  target_step: 768
  workers:
    compute: [76.3348, 76.6207, 76.6289, 76.7944]
    transfer: [9.48402, 9.48402, 9.48402, 9.48402]
    waiting: [0.593886, 0.307987, 0.299863, 0.134289]
  checks: {lateness: 0.0, queueing: 0.00426022, port_bytes_over_payload: 1.48452}
  quality:
    reached: true
    steps: 734.845
    seconds: 92.1623
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.91656, value: 6.79751, seconds: 59.1655}
    - {steps: 768, loss: 1.67107, value: 5.31784, seconds: 95.4294}
    - {steps: 1194, loss: 1.53278, value: 4.63105, seconds: 143.053}
    gap: -0.00665689
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 1000.0
evaluation: {value: 5.35445}
