format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 51
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: nesterov, lr: 0.6, warmup: 0.1}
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
  id: 5952963a237647998e75706f52b81479
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [40.4605]
    bytes_sent: [21184346]
    value: [5.64982]
  target_step: 400
  workers:
    compute: [37.8192, 38.0891, 37.9234, 38.0441]
    transfer: [1.36321, 1.36321, 1.36321, 1.36321]
    waiting: [0.585583, 0.315721, 0.481468, 0.360733]
  checks: {lateness: 2.07093e-05, queueing: 0.0233103, port_bytes_over_payload: 1.32789}
  quality:
    reached: true
    steps: 400.0
    seconds: 40.4605
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.73162, value: 5.64982, seconds: 40.4605, loss_bound: 0.245167}
    gap: -0.0604507
    ddp_loss: 1.79207
    ddp_value: 6.00188
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.69495}
