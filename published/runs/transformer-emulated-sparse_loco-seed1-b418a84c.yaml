format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 116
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
    name: sparse_loco
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 4, density: 0.0625, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 0818a0ca27324697a5729c4f74a8ecf3
  status: ok
  valid: true
  curve:
    step: [563]
    samples: [18016]
    seconds: [38.482]
    bytes_sent: [22272557]
    value: [5.30588]
  target_step: 563
  workers:
    compute: [35.4839, 35.4753, 35.6002, 35.568]
    transfer: [1.62518, 1.62518, 1.62518, 1.62518]
    waiting: [1.15426, 1.16284, 1.03801, 1.07021]
  checks: {lateness: 0.0, queueing: 0.0457562, port_bytes_over_payload: 1.84591}
  quality:
    reached: true
    steps: 551.013
    seconds: 37.6843
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.78161, value: 5.93943, seconds: 27.6346}
    - {steps: 563, loss: 1.66882, value: 5.30588, seconds: 38.482}
    - {steps: 677, loss: 1.61853, value: 5.04568, seconds: 46.2004}
    gap: 0.00284863
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 5.36495}
