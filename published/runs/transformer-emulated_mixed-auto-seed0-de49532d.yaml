format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 101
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
  timing: emulated
result:
  id: 04ae5a3fb3754645a17a539925526213
  status: ok
  valid: true
  curve:
    step: [452]
    samples: [14464]
    seconds: [46.7265]
    bytes_sent: [25640377]
    value: [4.6729]
  target_step: 452
  workers:
    compute: [44.01, 44.2105, 44.0434, 43.8917]
    transfer: [1.44495, 1.44495, 1.44495, 1.44495]
    waiting: [0.537074, 0.336566, 0.503666, 0.655382]
  checks: {lateness: 0.0, queueing: 0.0235093, port_bytes_over_payload: 1.30349}
  quality:
    reached: true
    steps: 434.67
    seconds: 45.0275
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.56751, value: 4.79467, seconds: 41.6286, loss_bound: 0.130254}
    - {steps: 452, loss: 1.54178, value: 4.6729, seconds: 46.7265, loss_bound: 0.1302}
    gap: 0.00172126
    ddp_loss: 1.54006
    ddp_value: 4.66486
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 4.68493}
