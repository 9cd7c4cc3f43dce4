format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 12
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
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: ee810d7e852b4025986e71f30fa8f9da
  status: ok
  valid: true
  curve:
    step: [943]
    samples: [30176]
    seconds: [265.192]
    bytes_sent: [154626888]
    value: [5.3566]
  target_step: 943
  checks: {lateness: 0.0, queueing: 0.00727538, port_bytes_over_payload: 1.07955}
  quality:
    reached: true
    steps: 901.855
    seconds: 253.626
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.0738, value: 7.95501, seconds: 112.555}
    - {steps: 943, loss: 1.67833, value: 5.3566, seconds: 265.192}
    - {steps: 1200, loss: 1.59364, value: 4.92163, seconds: 337.12}
    gap: -0.0106219
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
  workers: {}
evaluation: {value: 5.3894}
