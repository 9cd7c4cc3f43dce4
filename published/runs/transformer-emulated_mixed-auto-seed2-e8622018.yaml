format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 0f45979c701bcf061f2c02285f208dd0694abd05, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 74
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
    search: {first: 0.75}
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
  id: f818d75d7a834cc197674e145832afbc
  status: ok
  valid: true
  curve:
    step: [340]
    samples: [10880]
    seconds: [34.8285]
    bytes_sent: [18760261]
    value: [5.29505]
  target_step: 340
  workers:
    compute: [32.2667, 32.199, 32.5385, 32.324]
    transfer: [1.34112, 1.34112, 1.34112, 1.34112]
    waiting: [0.497439, 0.565111, 0.225657, 0.440143]
  checks: {lateness: 9.60911e-06, queueing: 0.024341, port_bytes_over_payload: 1.315}
  quality:
    reached: true
    steps: 317.98
    seconds: 32.6972
    obtained: whole
    attempts:
    - {steps: 300, loss: 1.70585, value: 5.50605, seconds: 30.9568, loss_bound: 0.119766}
    - {steps: 340, loss: 1.66677, value: 5.29505, seconds: 34.8285, loss_bound: 0.0947668}
    gap: -0.0109527
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.34118}
