format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 795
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
  seed: 1
  timing: emulated
result:
  id: ae87f088354741909dcf74d96d0e35fb
  status: ok
  valid: true
  curve:
    step: [561]
    samples: [71808]
    seconds: [300.499]
    bytes_sent: [143936773]
    value: [4.13077]
  target_step: 561
  workers:
    compute: [279.667, 280.021, 280.325, 281.461, 280.558, 281.414, 280.57, 280.632, 280.547, 280.601, 280.729,
      280.788, 281.125, 281.497, 281.501, 281.404]
    transfer: [7.09766, 7.09766, 7.09766, 7.09766, 7.09766, 7.09766, 7.09766, 7.09766, 7.09766, 7.09766, 7.09766,
      7.09766, 7.09766, 7.09766, 7.09766, 7.09766]
    waiting: [3.13021, 2.77621, 2.4723, 1.33619, 2.23925, 1.38313, 2.22769, 2.16523, 2.25079, 2.19688, 2.06858,
      2.00981, 1.67224, 1.29997, 1.2963, 1.39299]
  checks: {lateness: 0.00109782, queueing: 0.013167, port_bytes_over_payload: 1.8375}
  quality:
    reached: true
    steps: 505.018
    seconds: 272.428
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.5033, value: 4.49649, seconds: 218.968, loss_bound: 0.0899559}
    - {steps: 497, loss: 1.47223, value: 4.35895, seconds: 268.408, loss_bound: 0.0863943}
    - {steps: 561, loss: 1.41846, value: 4.13077, seconds: 300.499, loss_bound: 0.100551}
    gap: -0.0367143
    ddp_loss: 1.45518
    ddp_value: 4.28525
    ideal_seconds: 182.4
    slowness: 50.0
evaluation: {value: 4.19994}
