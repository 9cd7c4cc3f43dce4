format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  sites: 2, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 868e1c05c02940a2fd0db56f19f96d636a6bc85a-dirty, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 57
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
    name: one_slow_link
    nodes: 4
    network:
      bandwidth: 16.38 Mbit/s
      slowness: 5.0
      sites:
      - nodes: [3]
        name: home
        bandwidth: 0.4094 Mbit/s
        slowness: 200.0
  seed: 1
  timing: emulated
result:
  id: fe8b235d33ac43ebb87f2d90cc5f183d
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [32.6529]
    bytes_sent: [66933920]
    value: [5.03876]
  target_step: 400
  workers:
    compute: [28.0749, 28.0603, 28.0426, 29.9083]
    transfer: [1.51023, 1.51023, 1.51023, 1.51023]
    waiting: [2.17805, 2.19268, 2.2104, 0.344714]
  checks: {lateness: 0.00550538, queueing: 0.107942, port_bytes_over_payload: 1.09093}
  quality:
    reached: true
    steps: 400.0
    seconds: 32.6529
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.61716, value: 5.03876, seconds: 32.6529}
    gap: -0.0488076
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 25.6
    slowness: 200.0
evaluation: {value: 5.0792}
