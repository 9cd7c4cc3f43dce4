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
  seed: 2
  timing: emulated
result:
  id: de5eb346ac4c448fb323fea83dec1efd
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [78.829]
    bytes_sent: [188941591]
    value: [4.68008]
  target_step: 400
  workers:
    compute: [61.0027, 61.1569, 62.06, 61.3227, 61.5485, 61.8148, 61.3217, 61.9308]
    transfer: [4.34658, 4.34658, 4.34658, 4.34658, 4.34658, 4.34658, 4.34658, 4.34658]
    waiting: [4.41643, 4.26224, 3.35911, 4.09642, 3.87061, 3.60426, 4.0974, 3.4883]
  checks: {lateness: 0.0088746, queueing: 0.104175, port_bytes_over_payload: 1.09758}
  quality:
    reached: true
    steps: 400.0
    seconds: 78.829
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.54331, value: 4.68008, seconds: 78.829}
    gap: 0.000913501
    ddp_loss: 1.5424
    ddp_value: 4.6758
    ideal_seconds: 59.2
    slowness: 200.0
evaluation: {value: 4.7129}
