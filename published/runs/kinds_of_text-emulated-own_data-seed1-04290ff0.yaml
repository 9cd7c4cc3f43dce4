format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.kinds_of_text: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 53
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
  seed: 1
  timing: emulated
result:
  id: 2852cb0589fb4c14b91072598b1d08a3
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [32.3611]
    bytes_sent: [24911955]
    value: [7.53835]
  target_step: 400
  workers:
    compute: [28.0986, 28.3133, 28.2157, 27.9883]
    transfer: [2.33109, 2.33109, 2.33109, 2.33109]
    waiting: [1.25039, 1.03574, 1.13328, 1.36071]
  checks: {lateness: 0.0188208, queueing: 0.0780275, port_bytes_over_payload: 1.24754}
  quality:
    reached: true
    steps: 400.0
    seconds: 32.3611
    obtained: whole
    attempts:
    - {steps: 400, loss: 2.02, value: 7.53835, seconds: 32.3611, loss_bound: 0.00576971}
    gap: -0.0318618
    ddp_loss: 2.05187
    ddp_value: 7.78241
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 7.1931}
