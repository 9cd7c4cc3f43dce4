format: 1
revisions: {emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: bec5617dc5fb82fe3475c03c8eccf7c8b220d3c2, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 17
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
    name: ddp_lead
    strategy: {_target_: synclab.lab.runs.baselines.DDPWithLead}
    baseline: true
    python: import synclab.lab.runs.baselines as baselines; Trainer(strategy=baselines.DDPWithLead())
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 34b9c27dfdd44b81b35b16bbddd5d99f
  status: ok
  valid: true
  curve:
    step: [335]
    samples: [10720]
    seconds: [1682.1]
    bytes_sent: [877839360]
    value: [5.27051]
  target_step: 335
  checks: {lateness: 0.0, queueing: 0.00141034, port_bytes_over_payload: 1.0742}
  quality:
    reached: true
    steps: 317.586
    seconds: 1594.67
    obtained: unpaced
    attempts:
    - {steps: 300, loss: 1.69064, value: 5.42292, seconds: 1506.39}
    - {steps: 335, loss: 1.66213, value: 5.27051, seconds: 1682.1}
    gap: -0.00384068
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.30719}
