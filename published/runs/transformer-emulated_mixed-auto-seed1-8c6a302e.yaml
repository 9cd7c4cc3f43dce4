format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 104
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: muon, lr: 0.04, warmup: 0.1}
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: b507b2b700e44be296a55dfec3c4a034
  status: ok
  valid: true
  curve:
    step: [488]
    samples: [15616]
    seconds: [49.9701]
    bytes_sent: [27482669]
    value: [4.63579]
  target_step: 488
  workers:
    compute: [47.5189, 47.4324, 47.4469, 47.4332]
    transfer: [1.47586, 1.47586, 1.47586, 1.47586]
    waiting: [0.288654, 0.375094, 0.360635, 0.374339]
  checks: {lateness: 0.0, queueing: 0.0202341, port_bytes_over_payload: 1.30133}
  quality:
    reached: true
    steps: 462.586
    seconds: 47.5096
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.58097, value: 4.85969, seconds: 41.45, loss_bound: 0.121352}
    - {steps: 488, loss: 1.53381, value: 4.63579, seconds: 49.9701, loss_bound: 0.118498}
    gap: -0.00273585
    ddp_loss: 1.53654
    ddp_value: 4.64849
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 4.68551}
