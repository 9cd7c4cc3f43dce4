format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 15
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
    strategy: {_target_: synclab.DiLoCoStrategy, every: 64, outer_lr: 0.7, outer_momentum: 0.9}
    baseline: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: b0db6e33b1d94f70985faf823aa4ba55
  status: ok
  valid: true
  curve:
    step: [1200]
    samples: [38400]
    seconds: [372.433]
    bytes_sent: [49802568]
    value: [5.31641]
  target_step: 1200
  checks: {lateness: 0.0, queueing: 0.00203035, port_bytes_over_payload: 1.08081}
  quality:
    reached: true
    steps: 1163.66
    seconds: 361.31
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.2737, value: 9.71532, seconds: 127.553}
    - {steps: 1200, loss: 1.6708, value: 5.31641, seconds: 372.433}
    gap: -0.00692606
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.37116}
