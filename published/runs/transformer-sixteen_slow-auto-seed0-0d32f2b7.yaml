format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 818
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
    name: sixteen_slow
    nodes: 16
    speeds: [0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05]
    network: {bandwidth: 0.2873 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: de743fcb03a8414fa7caf1bae50cc7c5
  status: ok
  valid: true
  curve:
    step: [537]
    samples: [68736]
    seconds: [288.273]
    bytes_sent: [134505250]
    value: [4.16191]
  target_step: 537
  workers:
    compute: [270.249, 270.269, 270.562, 270.701, 270.331, 270.403, 270.031, 269.879, 270.101, 270.062, 269.989,
      270.236, 270.744, 270.736, 270.8, 270.931]
    transfer: [5.89143, 5.89143, 5.89143, 5.89143, 5.89143, 5.89143, 5.89143, 5.89143, 5.89143, 5.89143, 5.89143,
      5.89143, 5.89143, 5.89143, 5.89143, 5.89143]
    waiting: [1.5673, 1.54748, 1.25456, 1.11518, 1.48543, 1.41364, 1.78548, 1.93726, 1.71598, 1.75477, 1.8275, 1.58066,
      1.07255, 1.08016, 1.01624, 0.885164]
  checks: {lateness: 0.0, queueing: 0.0100273, port_bytes_over_payload: 1.78625}
  quality:
    reached: true
    steps: 491.351
    seconds: 266.092
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.51798, value: 4.56301, seconds: 219.221, loss_bound: 0.111122}
    - {steps: 477, loss: 1.47521, value: 4.37196, seconds: 259.118, loss_bound: 0.0975707}
    - {steps: 537, loss: 1.42597, value: 4.16191, seconds: 288.273, loss_bound: 0.0994879}
    gap: -0.0269678
    ddp_loss: 1.45294
    ddp_value: 4.27567
    ideal_seconds: 182.4
    slowness: 50.0
evaluation: {value: 4.23744}
