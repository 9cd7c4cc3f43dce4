format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 101
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: schedule_free, lr: 0.02, warmup: 0.1}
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
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: 0a8f9c0a2c814d2c98969359b8a67da7
  status: ok
  valid: true
  curve:
    step: [452]
    samples: [14464]
    seconds: [46.7612]
    bytes_sent: [25441203]
    value: [4.70735]
  target_step: 452
  workers:
    compute: [43.4345, 43.4043, 43.5263, 43.4741]
    transfer: [2.17029, 2.17029, 2.17029, 2.17029]
    waiting: [0.415747, 0.445974, 0.323942, 0.376112]
  checks: {lateness: 0.0, queueing: 0.0216638, port_bytes_over_payload: 1.29616}
  quality:
    reached: true
    steps: 418.946
    seconds: 43.5236
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.5961, value: 4.93373, seconds: 41.6678, loss_bound: 0.0959758}
    - {steps: 452, loss: 1.54912, value: 4.70735, seconds: 46.7612, loss_bound: 0.0841226}
    gap: -0.0192344
    ddp_loss: 1.56836
    ddp_value: 4.79877
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 4.75312}
