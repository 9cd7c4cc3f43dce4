format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 82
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
    name: eight_slow
    nodes: 8
    speeds: [0.6, 0.6, 0.6, 0.3, 0.3, 0.3, 0.15, 0.15]
    network: {bandwidth: 0.7772 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 1598ef2d2f6840b0ba0380d2c60b4515
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [75.179]
    bytes_sent: [38792724]
    value: [4.77717]
  target_step: 400
  workers:
    compute: [69.5093, 69.4712, 69.5391, 69.5866, 69.6087, 70.1464, 69.8962, 69.9461]
    transfer: [1.93093, 1.93093, 1.93093, 1.93093, 1.93093, 1.93093, 1.93093, 1.93093]
    waiting: [0.98747, 1.02564, 0.957727, 0.910173, 0.888082, 0.350419, 0.600639, 0.550715]
  checks: {lateness: 0.00215233, queueing: 0.0195466, port_bytes_over_payload: 1.54213}
  quality:
    reached: true
    steps: 400.0
    seconds: 75.179
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.56385, value: 4.77717, seconds: 75.179, loss_bound: 0.116416}
    gap: 0.0014596
    ddp_loss: 1.56239
    ddp_value: 4.7702
    ideal_seconds: 62.9333
    slowness: 50.0
evaluation: {value: 4.82214}
