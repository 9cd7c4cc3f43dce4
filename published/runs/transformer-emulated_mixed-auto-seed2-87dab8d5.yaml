format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 05e83d21024ff006a4c47c439c49200f74431cfc, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 41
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
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 2
  timing: emulated
result:
  id: d10d26e99e4b4acfba807014e39066ac
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [39.6154]
    bytes_sent: [75985301]
    value: [4.99042]
  target_step: 400
  workers:
    compute: [37.8071, 38.0491, 37.9096, 37.8447]
    transfer: [0.704515, 0.704515, 0.704515, 0.704515]
    waiting: [0.608482, 0.366411, 0.505956, 0.570842]
  checks: {lateness: 0.000286771, queueing: 0.0348132, port_bytes_over_payload: 1.10075}
  quality:
    reached: true
    steps: 400.0
    seconds: 39.6154
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.60752, value: 4.99042, seconds: 39.6154, loss_bound: 0.0731428}
    gap: -0.0702049
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.02635}
