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
  seed: 1
  timing: emulated
result:
  id: 0ac2006cf17c4d7e817488c6ce1c44ee
  status: ok
  valid: true
  curve:
    step: [16, 24, 32, 40, 56, 64, 72, 80, 96, 104, 112, 120, 136, 144, 152, 160, 176, 184, 192, 200, 216, 224,
      232, 240]
    samples: [512, 768, 1024, 1280, 1792, 2048, 2304, 2560, 3072, 3328, 3584, 3840, 4352, 4608, 4864, 5120, 5632,
      5888, 6144, 6400, 6912, 7168, 7424, 7680]
    seconds: [1.46256, 2.16843, 2.86361, 3.58046, 4.99557, 5.68899, 6.39321, 7.08829, 8.46613, 9.16837, 9.88103,
      10.5875, 11.9863, 12.6859, 13.3852, 14.0891, 15.5012, 16.2319, 16.9838, 17.693, 19.137, 19.8534, 20.5914,
      21.3539]
    bytes_sent: [3989988, 5980266, 7971930, 9963802, 13945805, 15937997, 17929595, 19921325, 23905775, 25896845,
      27888245, 29881472, 33862500, 35854306, 37845178, 39834730, 43815223, 45803983, 47791565, 49780457, 53756195,
      55743899, 57731026, 59717608]
    value: [13.5594, 11.9075, 11.0629, 10.3287, 9.23421, 8.86607, 8.60889, 8.38624, 7.93751, 7.92273, 7.7842, 7.6004,
      7.28874, 7.27956, 7.13316, 6.97606, 6.85074, 6.88085, 6.7881, 6.75522, 6.73227, 6.65393, 6.6548, 6.48833]
  target_step: 240
  workers:
    compute: [17.525, 17.576, 17.471, 17.4331]
    transfer: [3.59754, 3.59754, 3.59754, 3.59754]
    waiting: [0.231371, 0.180328, 0.285351, 0.323274]
  checks: {lateness: 0.00220082, queueing: 0.0365273, port_bytes_over_payload: 1.03458}
evaluation: {value: 6.27954}
