format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.kinds_of_text: 1}
environment: {commit.synclab: bed4856bffb95c6a329c9ff043aed32c1b80983a, processor: AMD EPYC, cores: '2', memory: 24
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
  timing: emulated
result:
  id: 40bc0cbb590d4ba4a26144e385312415
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [17920]
    seconds: [138.902]
    bytes_sent: [62073145]
    value: [6.91583]
  target_step: 560
  workers:
    compute: [134.611, 133.021, 132.958, 133.357]
    transfer: [3.155, 3.155, 3.155, 3.155]
    waiting: [0.366958, 1.95781, 2.02015, 1.62122]
  checks: {lateness: 0.00260013, queueing: 0.0236569, port_bytes_over_payload: 1.17894}
  quality:
    reached: true
    steps: 560.0
    seconds: 138.902
    obtained: whole
    attempts:
    - {steps: 560, loss: 1.93381, value: 6.91583, seconds: 138.902, loss_bound: 0.0237618}
    gap: -0.133282
    ddp_loss: 2.06709
    ddp_value: 7.90183
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 6.55848}
