format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 60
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
  seed: 2
  timing: emulated
result:
  id: ac244054ebd44a7584971b4fe8fdad65
  status: ok
  valid: true
  curve:
    step: [2307]
    samples: [18456]
    seconds: [239.816]
    bytes_sent: [0]
    value: [4.70685]
  target_step: 2307
  checks: {lateness: 0.0, queueing: 0.00190758}
  quality:
    reached: true
    steps: 2271.8
    seconds: 236.157
    obtained: unpaced
    attempts:
    - {steps: 2152, loss: 1.56409, value: 4.77832, seconds: 223.706}
    - {steps: 2307, loss: 1.54902, value: 4.70685, seconds: 239.816}
    - {steps: 3200, loss: 1.48992, value: 4.43673, seconds: 332.63}
    gap: 0.00661862
    ddp_loss: 1.5424
    ddp_value: 4.6758
    ideal_seconds: 62.9333
    slowness: 50.0
  workers: {}
evaluation: {value: 4.7436}
