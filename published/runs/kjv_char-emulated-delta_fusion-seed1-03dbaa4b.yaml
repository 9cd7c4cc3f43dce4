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
    name: delta_fusion
    strategy: {_target_: synclab.MeanFusionStrategy, fusion: delta, sample_rate: 0.25, codec: int8, dedicated_node: auto,
      outer_lr: 0.8, outer_momentum: 0.2}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  seed: 1
  timing: emulated
result:
  id: 2df141c9f21c4ec8834500b2980290a3
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320, 330]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240, 10560]
    seconds: [0.802435, 1.55875, 2.32245, 3.0886, 3.84691, 4.61032, 5.37142, 6.06363, 6.82266, 7.64238, 8.32842,
      9.09058, 9.84213, 10.5306, 11.3032, 12.0647, 12.8283, 13.5866, 14.4267, 15.1143, 15.876, 16.6269, 17.3808,
      18.1344, 19.0015, 19.8014, 20.4774, 21.2364, 21.9855, 22.7434, 23.5033, 24.2594, 25.0181]
    bytes_sent: [2632325, 5917635, 11586844, 16538256, 21665022, 25009568, 29630203, 34281457, 37441574, 42665217,
      47604340, 52949402, 55132508, 57168580, 62579615, 65957534, 70567859, 74496742, 80730236, 83689964, 88182683,
      93066134, 97799044, 101408851, 106645355, 109063395, 114659965, 119228643, 123375396, 127303772, 132032702,
      136626952, 141226672]
    value: [23.873, 16.1886, 12.5298, 11.0148, 10.5081, 9.76368, 9.28335, 9.0664, 8.88654, 8.48212, 8.3552, 8.11111,
      7.98813, 7.81433, 7.76313, 7.54001, 7.34024, 7.25514, 7.27943, 7.10219, 7.06154, 7.04883, 6.93316, 6.89237,
      6.79317, 6.78022, 6.68964, 6.64039, 6.61969, 6.56155, 6.56019, 6.50802, 6.36423]
  target_step: 330
  workers:
    compute: [23.5493, 23.7902, 23.9722, 23.7677]
    transfer: [0.652166, 0.652166, 0.652166, 0.652166]
    waiting: [0.816675, 0.575717, 0.393744, 0.598267]
  checks: {lateness: 0.000202189, queueing: 0.02597, port_bytes_over_payload: 1.02447}
evaluation: {value: 6.1878}
