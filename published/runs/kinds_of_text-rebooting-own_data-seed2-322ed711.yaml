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
  seed: 2
  timing: emulated
result:
  id: 95bb744e948d48f7a86f5845a4c5c739
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [13440]
    seconds: [44.0607]
    bytes_sent: [26572617]
    value: [6.93371]
  target_step: 560
  workers:
    compute: [0.0, 35.7233, 35.742, 35.7504]
    transfer: [0.545352, 3.56101, 3.56101, 3.56101]
    waiting: [43.0839, 4.34494, 4.32631, 4.31788]
  checks: {lateness: 0.00346407}
  quality:
    reached: true
    steps: 560.0
    seconds: 44.0607
    obtained: whole
    attempts:
    - {steps: 560, loss: 1.93639, value: 6.93371, seconds: 44.0607}
    gap: -0.114122
    ddp_loss: 2.05052
    ddp_value: 7.77191
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 6.59209}
