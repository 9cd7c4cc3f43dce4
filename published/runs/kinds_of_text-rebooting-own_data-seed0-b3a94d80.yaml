format: 1
revisions: {auto: 1, balance: 1, elastic: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1,
  partial_averaging: 1, partition: 1, synchroniser: 1, task.kinds_of_text: 1}
environment: {commit.synclab: d45055fa7331927805e51355d760db0b201af49c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 69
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
    search: {first: 1.4, tries: 1}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 7 ms}
    measured: {batch_size: 8, parameters: 113280}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true, elastic: true}
    timing_dependent: true
  cluster:
    name: rebooting
    nodes: 4
    network: {bandwidth: 1.699 Mbit/s, slowness: 50.0}
    faults:
    - {node: 0, start: 8000 ms, end: 13000 ms}
    coordinator: true
  timing: emulated
result:
  id: 2d2a62beb4bd40acafdb66b5519804b1
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [13440]
    seconds: [43.6396]
    bytes_sent: [26282756]
    value: [7.08445]
  target_step: 560
  workers:
    compute: [0.0, 35.7142, 35.7524, 35.7477]
    transfer: [0.579107, 3.492, 3.492, 3.492]
    waiting: [42.3612, 3.73415, 3.6959, 3.70061]
  checks: {lateness: 0.00120589}
  quality:
    reached: true
    steps: 560.0
    seconds: 43.6396
    obtained: whole
    attempts:
    - {steps: 560, loss: 1.9579, value: 7.08445, seconds: 43.6396}
    gap: -0.109192
    ddp_loss: 2.06709
    ddp_value: 7.90183
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 6.75292}
