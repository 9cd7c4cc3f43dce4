format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, other_optimizers: 1,
  partial_averaging: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 982588c9f34df1795c0f37bd25e6dbfee0f9247b, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 99
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adafactor, lr: 0.06, warmup: 0.1}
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
  id: a7b1f50009934de1a55824c090a4eeb3
  status: ok
  valid: true
  curve:
    step: [468]
    samples: [14976]
    seconds: [47.2442]
    bytes_sent: [25078279]
    value: [5.23147]
  target_step: 468
  workers:
    compute: [44.8938, 44.7456, 44.7867, 44.8836]
    transfer: [1.38664, 1.38664, 1.38664, 1.38664]
    waiting: [0.289796, 0.438063, 0.396944, 0.300032]
  checks: {lateness: 0.0, queueing: 0.0185785, port_bytes_over_payload: 1.31732}
  quality:
    reached: true
    steps: 434.702
    seconds: 44.0004
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.70247, value: 5.48749, seconds: 40.62, loss_bound: 0.139655}
    - {steps: 468, loss: 1.65469, value: 5.23147, seconds: 47.2442, loss_bound: 0.0849182}
    gap: -0.012511
    ddp_loss: 1.6672
    ddp_value: 5.29733
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 5.27621}
