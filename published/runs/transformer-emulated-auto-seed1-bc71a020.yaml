format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: ce0335641aed87aded467b75eca5ded23b83514f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 30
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
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 1
  timing: emulated
result:
  id: 0e2bab12535d4343a54d4162b9f8d347
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [27.7024]
    bytes_sent: [73486219]
    value: [4.96345]
  target_step: 400
  workers:
    compute: [25.9242, 26.0325, 26.0834, 25.9526]
    transfer: [0.692461, 0.692461, 0.692461, 0.692461]
    waiting: [0.779859, 0.671583, 0.620676, 0.751503]
  checks: {lateness: 0.0, queueing: 0.0685121, port_bytes_over_payload: 1.07128}
  quality:
    reached: true
    steps: 400.0
    seconds: 27.7024
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.6021, value: 4.96345, seconds: 27.7024, loss_bound: 0.0864638}
    gap: -0.0638673
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 25.6
    slowness: 0.5
evaluation: {value: 5.001}
