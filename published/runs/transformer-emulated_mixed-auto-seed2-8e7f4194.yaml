format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 100
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adagrad, lr: 0.06, warmup: 0.1}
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
  id: 1367e252b9614a1b94c105d9b6cb014b
  status: ok
  valid: true
  curve:
    step: [475]
    samples: [15200]
    seconds: [47.733]
    bytes_sent: [21990639]
    value: [5.4793]
  target_step: 475
  workers:
    compute: [45.1424, 45.0546, 45.2849, 45.3101]
    transfer: [1.46647, 1.46647, 1.46647, 1.46647]
    waiting: [0.463658, 0.551457, 0.321155, 0.295988]
  checks: {lateness: 5.74626e-06, queueing: 0.0218653, port_bytes_over_payload: 1.35767}
  quality:
    reached: true
    steps: 430.176
    seconds: 43.442
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76866, value: 5.86299, seconds: 40.5533, loss_bound: 0.166582}
    - {steps: 475, loss: 1.70098, value: 5.4793, seconds: 47.733, loss_bound: 0.156673}
    gap: -0.0290877
    ddp_loss: 1.73007
    ddp_value: 5.64103
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.50649}
