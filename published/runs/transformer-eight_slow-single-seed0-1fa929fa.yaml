format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 44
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
  algorithm: {name: single, strategy: null, scope: device, baseline: true, python: Trainer(devices=1)}
  cluster:
    name: eight_slow
    nodes: 8
    speeds: [0.6, 0.6, 0.6, 0.3, 0.3, 0.3, 0.15, 0.15]
    network: {bandwidth: 0.7772 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 6e200c5ca2e2416fae4cf22410bdd031
  status: ok
  valid: true
  curve:
    step: [3200]
    samples: [25600]
    seconds: [330.079]
    bytes_sent: [0]
    value: [4.38031]
  target_step: 3200
  checks: {lateness: 0.0, queueing: 0.000100161}
  quality:
    reached: true
    steps: 2002.13
    seconds: 206.531
    obtained: unpaced
    attempts:
    - {steps: 1984, loss: 1.57419, value: 4.82681, seconds: 204.66}
    - {steps: 3200, loss: 1.47712, value: 4.38031, seconds: 330.079}
    gap: -0.0852692
    ddp_loss: 1.56239
    ddp_value: 4.7702
    ideal_seconds: 62.9333
    slowness: 50.0
  workers: {}
evaluation: {value: 4.41983}
