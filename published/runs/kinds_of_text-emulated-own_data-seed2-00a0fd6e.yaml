format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.kinds_of_text: 1}
environment: {commit.synclab: d45055fa7331927805e51355d760db0b201af49c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 33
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
  seed: 2
  timing: emulated
result:
  id: 1eaf601f4a1c4827b1b99e4b3d7af84b
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [30.502]
    bytes_sent: [22685421]
    value: [7.73709]
  target_step: 400
  workers:
    compute: [27.6105, 27.5652, 27.3463, 27.5677]
    transfer: [1.6731, 1.6731, 1.6731, 1.6731]
    waiting: [0.630532, 0.675844, 0.894704, 0.673351]
  checks: {lateness: 0.00207211, queueing: 0.0780613, port_bytes_over_payload: 1.25869}
  quality:
    reached: true
    steps: 400.0
    seconds: 30.502
    obtained: whole
    attempts:
    - {steps: 400, loss: 2.04603, value: 7.73709, seconds: 30.502, loss_bound: 0.0203142}
    gap: -0.00449157
    ddp_loss: 2.05052
    ddp_value: 7.77191
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 7.39704}
