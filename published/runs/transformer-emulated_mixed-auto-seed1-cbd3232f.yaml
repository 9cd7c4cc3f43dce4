format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 41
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
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 1
  timing: emulated
result:
  id: 6915a99e4d7e4bfeb376783c7bd29f6d
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [39.3748]
    bytes_sent: [81577611]
    value: [4.94861]
  target_step: 400
  workers:
    compute: [37.7947, 37.9963, 37.7627, 37.8438]
    transfer: [0.768562, 0.768562, 0.768562, 0.768562]
    waiting: [0.482388, 0.2808, 0.514411, 0.433254]
  checks: {lateness: 0.0, queueing: 0.0320414, port_bytes_over_payload: 1.07783}
  quality:
    reached: true
    steps: 400.0
    seconds: 39.3748
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.59911, value: 4.94861, seconds: 39.3748, loss_bound: 0.0760809}
    gap: -0.0668612
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 0.5
evaluation: {value: 4.99154}
