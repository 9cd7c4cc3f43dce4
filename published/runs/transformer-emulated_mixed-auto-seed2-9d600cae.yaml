format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 105
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adafactor, lr: 0.06, warmup: 0.1}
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
  id: 15ec378fde284be5a95c2b0d187e2175
  status: ok
  valid: true
  curve:
    step: [504]
    samples: [16128]
    seconds: [51.0362]
    bytes_sent: [27175757]
    value: [5.1332]
  target_step: 504
  workers:
    compute: [48.341, 48.3302, 48.4932, 48.3254]
    transfer: [1.51165, 1.51165, 1.51165, 1.51165]
    waiting: [0.437746, 0.448552, 0.285505, 0.453349]
  checks: {lateness: 6.41542e-05, queueing: 0.0199276, port_bytes_over_payload: 1.31814}
  quality:
    reached: true
    steps: 453.333
    seconds: 46.1981
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.71234, value: 5.54192, seconds: 41.1054, loss_bound: 0.127633}
    - {steps: 504, loss: 1.63573, value: 5.1332, seconds: 51.0362, loss_bound: 0.0987859}
    gap: -0.0251706
    ddp_loss: 1.6609
    ddp_value: 5.26405
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.17303}
