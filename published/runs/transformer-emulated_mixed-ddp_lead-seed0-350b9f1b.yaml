format: 1
revisions: {emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 5d8858f4e5773dff1650cc4a48a1e67d35df586e, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 36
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
  timing: emulated
result:
  id: d27a3bfe2388476eae21926981ff848b
  status: ok
  valid: true
  curve:
    step: [325]
    samples: [10400]
    seconds: [1631.89]
    bytes_sent: [851635200]
    value: [5.32876]
  target_step: 325
  checks: {lateness: 0.0, queueing: 0.00141034, port_bytes_over_payload: 1.0742}
  quality:
    reached: true
    steps: 307.786
    seconds: 1545.47
    obtained: unpaced
    attempts:
    - {steps: 300, loss: 1.69878, value: 5.46728, seconds: 1506.39}
    - {steps: 325, loss: 1.67312, value: 5.32876, seconds: 1631.89}
    gap: -0.00749719
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.35718}
