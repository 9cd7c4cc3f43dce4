format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.kinds_of_text: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 35
spec:
  task:
    name: kinds_of_text
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 96, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adamw, lr: 0.01, warmup: 0.1}
    data:
      _target_: synclab.lab.tasks.kinds_of_text.KindsOfText
      amounts: [4, 2, 1, 1]
      vocabulary_size: 96
      window: 32
      batch_size: 8
      train_tokens: 2097152
      val_tokens: 32768
      test_tokens: 65536
    partition: {by: kind}
    metric: perplexity
    higher_is_better: false
    steps: 400
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 7 ms}
    measured: {batch_size: 8, parameters: 113280}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.699 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 8d610671bda74958947ab070e1906065
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [31.6098]
    bytes_sent: [17814244]
    value: [7.65375]
  target_step: 400
  workers:
    compute: [28.2997, 28.0426, 28.3678, 28.2065]
    transfer: [1.7947, 1.7947, 1.7947, 1.7947]
    waiting: [0.832438, 1.08951, 0.764294, 0.925584]
  checks: {lateness: 0.00869968, queueing: 0.0835808, port_bytes_over_payload: 1.28551}
  quality:
    reached: true
    steps: 400.0
    seconds: 31.6098
    obtained: whole
    attempts:
    - {steps: 400, loss: 2.0352, value: 7.65375, seconds: 31.6098, loss_bound: 0.0260652}
    gap: -0.0318983
    ddp_loss: 2.06709
    ddp_value: 7.90183
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 7.30085}
