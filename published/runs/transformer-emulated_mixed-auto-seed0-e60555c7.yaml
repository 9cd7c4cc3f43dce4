format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 119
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 0.2929 Mbit/s, slowness: 200.0}
  timing: emulated
result:
  id: 778e2163eeed497988e348c2f97116c2
  status: ok
  valid: true
  curve:
    step: [439]
    samples: [14048]
    seconds: [47.5458]
    bytes_sent: [6493792]
    value: [5.30902]
  target_step: 439
  workers:
    compute: [43.2562, 42.9562, 43.4471, 43.5479]
    transfer: [1.89457, 1.89457, 1.89457, 1.89457]
    waiting: [0.431425, 0.731399, 0.240506, 0.139763]
  checks: {lateness: 0.0, queueing: 0.00589475, port_bytes_over_payload: 1.36303}
  quality:
    reached: true
    steps: 413.255
    seconds: 44.9161
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.70198, value: 5.4848, seconds: 43.5622, loss_bound: 0.0888705}
    - {steps: 439, loss: 1.66941, value: 5.30902, seconds: 47.5458, loss_bound: 0.0952172}
    gap: -0.0112079
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 35.7818
    slowness: 200.0
evaluation: {value: 5.32067}
