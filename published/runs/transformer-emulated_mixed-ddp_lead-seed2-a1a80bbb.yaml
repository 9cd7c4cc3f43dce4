format: 1
revisions: {emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: 0f45979c701bcf061f2c02285f208dd0694abd05, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 16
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
  seed: 2
  timing: emulated
result:
  id: 3b7d5f8efa0f4d6e965f834aedd56ca2
  status: ok
  valid: true
  curve:
    step: [331]
    samples: [10592]
    seconds: [1662.02]
    bytes_sent: [867357696]
    value: [5.29929]
  target_step: 331
  checks: {lateness: 0.0, queueing: 0.00141034, port_bytes_over_payload: 1.0742}
  quality:
    reached: true
    steps: 311.528
    seconds: 1564.26
    obtained: unpaced
    attempts:
    - {steps: 300, loss: 1.70018, value: 5.47492, seconds: 1506.39}
    - {steps: 331, loss: 1.66757, value: 5.29929, seconds: 1662.02}
    gap: -0.0101526
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.33377}
