format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.kinds_of_text: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 143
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
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true}
    timing_dependent: true
  cluster:
    name: slowest_first
    nodes: 4
    speeds: [0.25, 0.5, 1.0, 1.0]
    network: {bandwidth: 1.216 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 965af3a9af9641eca4c26f2af8712eed
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [17920]
    seconds: [138.718]
    bytes_sent: [61994793]
    value: [6.77541]
  target_step: 560
  workers:
    compute: [134.373, 132.947, 132.656, 133.189]
    transfer: [3.15785, 3.15785, 3.15785, 3.15785]
    waiting: [0.464658, 1.89117, 2.18163, 1.6492]
  checks: {lateness: 0.0026914, queueing: 0.0248344, port_bytes_over_payload: 1.17925}
  quality:
    reached: true
    steps: 560.0
    seconds: 138.718
    obtained: whole
    attempts:
    - {steps: 560, loss: 1.9133, value: 6.77541, seconds: 138.718, loss_bound: 0.0186502}
    gap: -0.138566
    ddp_loss: 2.05187
    ddp_value: 7.78241
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 6.45754}
