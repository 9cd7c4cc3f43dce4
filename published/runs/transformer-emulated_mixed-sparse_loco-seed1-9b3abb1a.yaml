format: 1
revisions: {balance: 1, emulator: 1, length_search: 1, measure: 1, model_averaging: 1, sparse_loco: 1, synchroniser: 1,
  task.transformer: 1}
environment: {commit.synclab: ce0335641aed87aded467b75eca5ded23b83514f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 94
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
    strategy: {_target_: synclab.SparseLoCoStrategy, every: 2, density: 0.25, outer_lr: 1.0, overlap: true, balance: batch,
      dense_means: false}
    baseline: true
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 1
  timing: emulated
result:
  id: a902de671bb74924b45f5b391c935c30
  status: ok
  valid: true
  curve:
    step: [512]
    samples: [16384]
    seconds: [51.2341]
    bytes_sent: [74896542]
    value: [5.18105]
  target_step: 512
  workers:
    compute: [47.3132, 47.6229, 47.7792, 34.0404]
    transfer: [1.71375, 1.71375, 1.71375, 1.71375]
    waiting: [2.00976, 1.7, 1.54374, 15.2825]
  checks: {lateness: 0.000108942, queueing: 0.0582073, port_bytes_over_payload: 1.17529}
  quality:
    reached: true
    steps: 462.947
    seconds: 46.3921
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.72078, value: 5.58886, seconds: 40.1784}
    - {steps: 512, loss: 1.64501, value: 5.18105, seconds: 51.2341}
    gap: -0.0209612
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 5.0
evaluation: {value: 5.23441}
