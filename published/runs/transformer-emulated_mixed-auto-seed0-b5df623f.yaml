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
      heads: 4, optimizer: adagrad, lr: 0.06, warmup: 0.1}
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
  id: 02a834b87dfe4184985247dbdb7aab8e
  status: ok
  valid: true
  curve:
    step: [479]
    samples: [15328]
    seconds: [48.1296]
    bytes_sent: [26399907]
    value: [5.61189]
  target_step: 479
  workers:
    compute: [45.4207, 45.5763, 45.4144, 45.5091]
    transfer: [1.46755, 1.46755, 1.46755, 1.46755]
    waiting: [0.537764, 0.38218, 0.544107, 0.449434]
  checks: {lateness: 0.0, queueing: 0.0239132, port_bytes_over_payload: 1.31193}
  quality:
    reached: true
    steps: 459.424
    seconds: 46.2241
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.76405, value: 5.83605, seconds: 40.44, loss_bound: 0.251161}
    - {steps: 479, loss: 1.72489, value: 5.61189, seconds: 48.1296, loss_bound: 0.215332}
    gap: 0.000882745
    ddp_loss: 1.724
    ddp_value: 5.60694
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.66359}
