format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.shakespeare: 1}
environment: {commit.synclab: 4ac02504319a8f24d01b77043b2b6da3f56c2f16, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 458
spec:
  task:
    name: shakespeare
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 65, window: 64, width: 128, layers: 4,
      heads: 4, tied: true, bias: false, deviation: 0.02, optimizer: nanogpt_adamw, lr: 0.001, warmup: 0.05, floor: 0.1}
    data: {_target_: synclab.lab.tasks.texts.TinyShakespeare, unit: character, vocabulary_size: 65, window: 64,
      batch_size: 3}
    dataset: tiny_shakespeare
    metric: loss
    higher_is_better: false
    steps: 2000
    search: {first: 0.9}
    epochs: 10
    step_time: {fixed: 20 ms, per_sample: 30 ms}
    measured: {batch_size: 3, parameters: 804096}
  algorithm:
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 5.115 Mbit/s, slowness: 50.0, latency: 150 ms}
  timing: emulated
result:
  id: 625a1a3d57284299b7050483ebebb6ce
  status: ok
  valid: true
  curve:
    step: [1800]
    samples: [21600]
    seconds: [332.949]
    bytes_sent: [570008026]
    value: [1.85628]
  target_step: 1800
  workers:
    compute: [317.703, 314.723, 314.14, 314.612]
    transfer: [6.55771, 6.55771, 6.55771, 6.55771]
    waiting: [1.72824, 4.70806, 5.29059, 4.81902]
  checks: {lateness: 3.53211e-05, queueing: 0.0278581, port_bytes_over_payload: 1.08785}
  quality:
    reached: true
    steps: 1800.0
    seconds: 332.949
    obtained: whole
    attempts:
    - {steps: 1800, loss: 1.85628, value: 1.85628, seconds: 332.949, loss_bound: 0.0312703}
    gap: -0.0546702
    ddp_loss: 1.91095
    ddp_value: 1.91095
    ideal_seconds: 301.818
    slowness: 50.0
evaluation: {value: 1.85628}
