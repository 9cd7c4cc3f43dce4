format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  sites: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: d45055fa7331927805e51355d760db0b201af49c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 402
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
  id: 462b8a7dfd7c48ef89f2b4b39a476e53
  status: ok
  valid: true
  curve:
    step: [1200]
    samples: [76800]
    seconds: [202.0]
    bytes_sent: [983309609]
    value: [3.83647]
  target_step: 1200
  workers:
    compute: [179.651, 179.93, 179.809, 180.278, 178.977, 179.647, 179.679, 179.349]
    transfer: [6.89343, 6.89343, 6.89343, 6.89343, 6.89343, 6.89343, 6.89343, 6.89343]
    waiting: [6.48942, 6.20987, 6.33114, 5.8624, 7.16281, 6.49289, 6.46097, 6.79137]
  checks: {lateness: 0.00378125, queueing: 0.097557, port_bytes_over_payload: 1.06539}
  quality:
    reached: true
    steps: 512.424
    seconds: 93.2731
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.57845, value: 4.84744, seconds: 74.359}
    - {steps: 470, loss: 1.57345, value: 4.82328, seconds: 86.5646}
    - {steps: 1200, loss: 1.34455, value: 3.83647, seconds: 202.0}
    gap: -0.197848
    ddp_loss: 1.5424
    ddp_value: 4.6758
    ideal_seconds: 59.2
    slowness: 200.0
evaluation: {value: 3.92337}
