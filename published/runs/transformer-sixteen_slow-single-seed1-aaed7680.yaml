format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 138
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
    name: sixteen_slow
    nodes: 16
    speeds: [0.2, 0.2, 0.2, 0.2, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05]
    network: {bandwidth: 0.2873 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: cc038d38d36c46bf9d17339ea37fddbb
  status: ok
  valid: true
  curve:
    step: [4043]
    samples: [32344]
    seconds: [1174.94]
    bytes_sent: [0]
    value: [4.25198]
  target_step: 4043
  checks: {lateness: 0.0, queueing: 0.00180869}
  quality:
    reached: true
    steps: 3595.39
    seconds: 1044.86
    obtained: unpaced
    attempts:
    - {steps: 3251, loss: 1.48036, value: 4.39451, seconds: 944.783}
    - {steps: 4043, loss: 1.44738, value: 4.25198, seconds: 1174.94}
    - {steps: 6400, loss: 1.37402, value: 3.95121, seconds: 1859.88}
    gap: -0.00779366
    ddp_loss: 1.45518
    ddp_value: 4.28525
    ideal_seconds: 182.4
    slowness: 50.0
  workers: {}
evaluation: {value: 4.31386}
