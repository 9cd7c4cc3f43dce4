format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: ce0335641aed87aded467b75eca5ded23b83514f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 43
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 447fad25ed2b45b799b7cdfee3125110
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.5411]
    bytes_sent: [21928227]
    value: [5.00615]
  target_step: 400
  workers:
    compute: [37.8669, 37.8823, 38.1327, 37.9177]
    transfer: [1.41192, 1.41192, 1.41192, 1.41192]
    waiting: [0.539919, 0.524554, 0.274168, 0.489158]
  checks: {lateness: 7.63783e-06, queueing: 0.0276661, port_bytes_over_payload: 1.32119}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.5411
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.61067, value: 5.00615, seconds: 40.5411, loss_bound: 0.107678}
    gap: -0.0553006
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.05536}
