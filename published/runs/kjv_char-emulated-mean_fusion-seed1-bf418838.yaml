format: 1
revisions: {codecs: 1, emulator: 1, mean_fusion: 1, measure: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 30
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
    name: mean_fusion
    strategy: {_target_: synclab.MeanFusionStrategy, fusion: mean, sample_rate: 0.25, codec: int8, dedicated_node: auto}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  seed: 1
  timing: emulated
result:
  id: a73a779c64cf49d5996810ccb7316a2c
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320, 330]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240, 10560]
    seconds: [0.769525, 1.51921, 2.27097, 3.02298, 3.76948, 4.51799, 5.25642, 5.93928, 6.68013, 7.43635, 8.19056,
      8.94227, 9.69884, 10.4553, 11.2112, 11.8929, 12.652, 13.4126, 14.1818, 14.9452, 15.7081, 16.4632, 17.2091,
      17.9599, 18.8108, 19.5202, 20.275, 21.111, 21.7964, 22.5569, 23.318, 24.0763, 24.8345]
    bytes_sent: [2649305, 5916169, 10912019, 15742578, 21431268, 24728200, 29939697, 33945375, 37577300, 42939475,
      47573369, 54151407, 56459692, 58699225, 63029995, 65983595, 69595478, 73764477, 79310250, 82401977, 86940617,
      91916258, 96373284, 100119854, 105270077, 108099965, 112693150, 117456573, 121494487, 125824814, 130744947,
      134686150, 139300739]
    value: [24.3986, 16.2677, 12.418, 11.3021, 10.7002, 10.2639, 9.72657, 9.31126, 9.13383, 8.80621, 8.73149, 8.45316,
      8.26628, 8.03324, 7.90187, 7.80502, 7.61319, 7.63145, 7.48112, 7.37243, 7.33241, 7.19478, 7.11502, 7.08666,
      6.9443, 6.95246, 6.91908, 6.8305, 6.80375, 6.66816, 6.64676, 6.61094, 6.4811]
  target_step: 330
  workers:
    compute: [23.3954, 23.633, 23.5906, 23.5707]
    transfer: [0.4408, 0.4408, 0.4408, 0.4408]
    waiting: [0.998358, 0.760754, 0.803106, 0.823008]
  checks: {lateness: 5.37674e-05, queueing: 0.0255793, port_bytes_over_payload: 1.02466}
evaluation: {value: 6.31485}
