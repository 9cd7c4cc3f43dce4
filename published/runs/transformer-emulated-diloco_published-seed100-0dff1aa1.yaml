format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 5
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
    strategy: {_target_: synclab.DiLoCoStrategy, every: 4, outer_lr: 0.7, outer_momentum: 0.9}
    baseline: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: 03cf5805393f4aa2826f6b78479d70a5
  status: ok
  valid: true
  curve:
    step: [1200]
    samples: [38400]
    seconds: [91.2079]
    bytes_sent: [786182400]
    value: [8.28471]
  checks: {lateness: 0.0, queueing: 0.0295746, port_bytes_over_payload: 1.03181}
  quality:
    reached: false
    steps: 1200.0
    seconds: 91.2079
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.39051, value: 10.9191, seconds: 30.5413}
    - {steps: 1200, loss: 2.11441, value: 8.28471, seconds: 91.2079}
    gap: 0.42546
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
  workers: {}
evaluation: {value: 8.31438}
