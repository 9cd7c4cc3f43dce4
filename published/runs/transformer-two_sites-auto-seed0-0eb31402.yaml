format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  sites: 2, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 868e1c05c02940a2fd0db56f19f96d636a6bc85a-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 83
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
  id: 78a314ab25374023a9174ec7f2324b60
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [77.1307]
    bytes_sent: [186591624]
    value: [4.69669]
  target_step: 400
  workers:
    compute: [60.5283, 60.5206, 60.3491, 60.5357, 60.1056, 60.2103, 59.7901, 60.3266]
    transfer: [4.47042, 4.47042, 4.47042, 4.47042, 4.47042, 4.47042, 4.47042, 4.47042]
    waiting: [3.07734, 3.08508, 3.25652, 3.06999, 3.50007, 3.39533, 3.81561, 3.27901]
  checks: {lateness: 0.0136648, queueing: 0.102123, port_bytes_over_payload: 1.10039}
  quality:
    reached: true
    steps: 400.0
    seconds: 77.1307
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.54686, value: 4.69669, seconds: 77.1307}
    gap: -0.0155308
    ddp_loss: 1.56239
    ddp_value: 4.7702
    ideal_seconds: 59.2
    slowness: 200.0
evaluation: {value: 4.73912}
