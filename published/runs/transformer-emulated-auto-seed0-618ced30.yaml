format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 32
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
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: 8f2c53b5ebad4daeaeca9b65852031ef
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [29.2962]
    bytes_sent: [22383980]
    value: [5.1855]
  target_step: 400
  workers:
    compute: [26.7522, 27.0059, 26.6943, 26.8735]
    transfer: [1.30779, 1.30779, 1.30779, 1.30779]
    waiting: [0.551483, 0.297824, 0.609404, 0.430247]
  checks: {lateness: 0.000435441, queueing: 0.0571289, port_bytes_over_payload: 1.25938}
  quality:
    reached: true
    steps: 400.0
    seconds: 29.2962
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.64587, value: 5.1855, seconds: 29.2962, loss_bound: 0.0784273}
    gap: -0.0347494
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.20353}
