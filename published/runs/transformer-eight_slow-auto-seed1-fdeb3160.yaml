format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 101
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
    name: eight_slow
    nodes: 8
    speeds: [0.6, 0.6, 0.6, 0.3, 0.3, 0.3, 0.15, 0.15]
    network: {bandwidth: 0.7772 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: d1b58e07b5f64a0baa92994f730c8052
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [75.4342]
    bytes_sent: [43599326]
    value: [4.69282]
  target_step: 400
  workers:
    compute: [69.5774, 69.5215, 69.6748, 70.1209, 69.6464, 69.5473, 70.019, 70.2023]
    transfer: [2.00138, 2.00138, 2.00138, 2.00138, 2.00138, 2.00138, 2.00138, 2.00138]
    waiting: [1.13937, 1.19527, 1.04194, 0.595878, 1.07035, 1.16944, 0.697718, 0.514498]
  checks: {lateness: 0.00278123, queueing: 0.0257063, port_bytes_over_payload: 1.42677}
  quality:
    reached: true
    steps: 400.0
    seconds: 75.4342
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.54603, value: 4.69282, seconds: 75.4342, loss_bound: 0.0810735}
    gap: -0.00777841
    ddp_loss: 1.55381
    ddp_value: 4.72947
    ideal_seconds: 62.9333
    slowness: 50.0
evaluation: {value: 4.7355}
