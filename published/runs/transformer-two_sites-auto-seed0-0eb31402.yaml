format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  sites: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: d45055fa7331927805e51355d760db0b201af49c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 107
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
  timing: emulated
result:
  id: 48926f6b3cc8490badf1440c5166636c
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [74.2475]
    bytes_sent: [332106749]
    value: [4.79359]
  target_step: 400
  workers:
    compute: [59.5258, 59.9468, 59.2855, 59.5796, 59.8436, 59.6589, 59.9066, 59.9207]
    transfer: [3.86073, 3.86073, 3.86073, 3.86073, 3.86073, 3.86073, 3.86073, 3.86073]
    waiting: [2.18064, 1.75957, 2.42087, 2.12682, 1.86285, 2.04752, 1.79985, 1.78574]
  checks: {lateness: 0.00179796, queueing: 0.0994127, port_bytes_over_payload: 1.06554}
  quality:
    reached: true
    steps: 400.0
    seconds: 74.2475
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.56728, value: 4.79359, seconds: 74.2475}
    gap: 0.00489223
    ddp_loss: 1.56239
    ddp_value: 4.7702
    ideal_seconds: 59.2
    slowness: 200.0
evaluation: {value: 4.81417}
