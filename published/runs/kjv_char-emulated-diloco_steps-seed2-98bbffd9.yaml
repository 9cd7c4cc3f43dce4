format: 1
revisions: {balance: 1, codecs: 1, emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 27
spec:
  task:
    name: kjv_char
    model: {_target_: synclab.lab.tasks.language.LSTMLanguageModel, vocabulary_size: 64, embedding: 32, hidden: 256,
      tied: false, clip: 1.0, optimizer: adam, lr: 0.01}
    data: {_target_: synclab.lab.tasks.texts.KingJamesBible, unit: character, vocabulary_size: 64, window: 8, batch_size: 8,
      train_tokens: 64000, val_tokens: 4096, test_tokens: 65536}
    dataset: king_james_bible
    metric: perplexity
    higher_is_better: false
    target: 6.5
    epochs: 3
    snapshot_samples: 320
    step_time: {fixed: 7 ms, per_sample: 8 ms}
  algorithm:
    name: diloco_steps
    strategy: {_target_: synclab.ModelAveragingStrategy, every: 8, outer_lr: 0.7, outer_momentum: 0.5, codec: int8,
      balance: steps}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: f25a572d3515402c81451eb4dd68be79
  status: ok
  valid: true
  curve:
    step: [16, 24, 32, 40, 56, 64, 72, 80, 96, 104, 112, 120, 136, 144, 152, 160, 176, 184, 192, 200, 216, 224,
      232, 240, 256, 264]
    samples: [512, 768, 1024, 1280, 1792, 2048, 2304, 2560, 3072, 3328, 3584, 3840, 4352, 4608, 4864, 5120, 5632,
      5888, 6144, 6400, 6912, 7168, 7424, 7680, 8192, 8448]
    seconds: [1.45012, 2.15064, 2.84702, 3.55005, 4.94628, 5.64391, 6.34202, 7.04937, 8.44436, 9.139, 9.84668, 10.5496,
      11.9598, 12.6564, 13.353, 14.0505, 15.4548, 16.1486, 16.8472, 17.5429, 18.9501, 19.6553, 20.3426, 21.0368,
      22.4515, 23.1453]
    bytes_sent: [3990318, 5980398, 7970484, 9961422, 13944335, 15935999, 17927399, 19918271, 23900147, 25891613,
      27884531, 29877617, 33860285, 35850365, 37840841, 39831713, 43815887, 45806561, 47797235, 49790219, 53771831,
      55763693, 57755545, 59747869, 63757247, 65748581]
    value: [14.169, 12.2992, 10.9398, 10.1796, 9.22077, 8.86891, 8.68929, 8.43028, 8.01965, 7.89117, 7.82219, 7.72673,
      7.40091, 7.34281, 7.2742, 7.16328, 7.01551, 6.90051, 6.8783, 6.81473, 6.69211, 6.61954, 6.56174, 6.51136,
      6.55052, 6.49341]
  target_step: 264
  workers:
    compute: [19.18, 19.0693, 19.1165, 19.1102]
    transfer: [3.80919, 3.80919, 3.80919, 3.80919]
    waiting: [0.15609, 0.266785, 0.219533, 0.225906]
  checks: {lateness: 0.0, queueing: 0.030081, port_bytes_over_payload: 1.03509}
evaluation: {value: 6.19912}
