format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  sites: 2, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 868e1c05c02940a2fd0db56f19f96d636a6bc85a-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 95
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
    name: two_sites
    nodes: 8
    speeds: [0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4]
    network:
      bandwidth: 41.31 Mbit/s
      slowness: 1.0
      sites:
      - nodes: [0, 1, 2, 3]
        name: east
        bandwidth: 0.2066 Mbit/s
        slowness: 200.0
        latency: 74 ms
      - nodes: [4, 5, 6, 7]
        name: west
        bandwidth: 0.2066 Mbit/s
        slowness: 200.0
        latency: 74 ms
  seed: 1
  timing: emulated
result:
  id: fcad8002d3da45b9833f2e81e34b0f73
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [78.2245]
    bytes_sent: [190494244]
    value: [4.68532]
  target_step: 400
  workers:
    compute: [62.3586, 61.7322, 62.346, 61.6895, 62.447, 62.3945, 62.164, 61.8155]
    transfer: [3.85826, 3.85826, 3.85826, 3.85826, 3.85826, 3.85826, 3.85826, 3.85826]
    waiting: [2.91657, 3.54298, 2.92923, 3.58575, 2.82824, 2.88072, 3.11123, 3.45975]
  checks: {lateness: 0.0114456, queueing: 0.0987501, port_bytes_over_payload: 1.09869}
  quality:
    reached: true
    steps: 400.0
    seconds: 78.2245
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.54443, value: 4.68532, seconds: 78.2245}
    gap: -0.00937808
    ddp_loss: 1.55381
    ddp_value: 4.72947
    ideal_seconds: 59.2
    slowness: 200.0
evaluation: {value: 4.73834}
