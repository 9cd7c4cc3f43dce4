format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 43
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
    name: falling_link
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network:
      bandwidth: 11.72 Mbit/s
      slowness: 5.0
      changes:
      - {factor: 0.1, start: 0.333, end: 0.667}
  seed: 1
  timing: emulated
result:
  id: d53d29e3c24f431c9c9a31a15dd1405a
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [41.1708]
    bytes_sent: [54163185]
    value: [4.97012]
  target_step: 400
  workers:
    compute: [39.3026, 39.3167, 39.3931, 39.3789]
    transfer: [0.867463, 0.867463, 0.867463, 0.867463]
    waiting: [0.460437, 0.446354, 0.369963, 0.384168]
  checks: {lateness: 0.000235034, queueing: 0.0314042, port_bytes_over_payload: 1.13089}
  quality:
    reached: true
    steps: 400.0
    seconds: 41.1708
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.60344, value: 4.97012, seconds: 41.1708, loss_bound: 0.0737616}
    gap: -0.0625234
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.02204}
