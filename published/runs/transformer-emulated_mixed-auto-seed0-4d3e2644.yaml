format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 100
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: schedule_free, lr: 0.02, warmup: 0.1}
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
  id: b42f4700060b4dfeac28521645c461a3
  status: ok
  valid: true
  curve:
    step: [446]
    samples: [14272]
    seconds: [45.9227]
    bytes_sent: [25085345]
    value: [4.78816]
  target_step: 446
  workers:
    compute: [42.5266, 42.572, 42.5849, 42.5491]
    transfer: [2.14213, 2.14213, 2.14213, 2.14213]
    waiting: [0.514623, 0.469186, 0.456301, 0.492145]
  checks: {lateness: 0.0, queueing: 0.0259145, port_bytes_over_payload: 1.31039}
  quality:
    reached: true
    steps: 420.886
    seconds: 43.4652
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.59727, value: 4.93953, seconds: 41.4214, loss_bound: 0.108237}
    - {steps: 446, loss: 1.56615, value: 4.78816, seconds: 45.9227, loss_bound: 0.12607}
    gap: -0.00662041
    ddp_loss: 1.57277
    ddp_value: 4.81996
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 4.82621}
