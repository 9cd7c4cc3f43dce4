format: 1
revisions: {codecs: 1, emulator: 1, mean_fusion: 1, measure: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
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
  seed: 2
  timing: emulated
result:
  id: 68afd5baf0d84a279f9dc944b1d226c7
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240]
    seconds: [0.845755, 1.61462, 2.37926, 3.13688, 3.89331, 4.6399, 5.39226, 6.14331, 6.8978, 7.65352, 8.33831,
      9.0995, 9.85949, 10.6104, 11.3638, 12.0447, 12.8579, 13.6105, 14.3576, 15.105, 15.7834, 16.54, 17.3062, 18.0654,
      18.9402, 19.6598, 20.4889, 21.2531, 21.9382, 22.6921, 23.4497, 24.209]
    bytes_sent: [3891281, 8912681, 15097561, 20965485, 24941818, 30008417, 34972475, 38628942, 43654251, 47941703,
      52150841, 56788271, 62586127, 67059203, 73189465, 77883142, 81399549, 84027845, 88468266, 92906188, 97481599,
      100058924, 104057329, 107997121, 113033736, 115341323, 120661221, 125935323, 130118011, 134687488, 138627582,
      141583709]
    value: [20.0594, 14.1708, 12.4181, 10.9869, 10.2775, 9.53509, 9.26146, 8.95937, 8.58112, 8.39627, 8.23207, 8.21315,
      7.88453, 7.75161, 7.71961, 7.65599, 7.4726, 7.40032, 7.34563, 7.25874, 7.11394, 7.02878, 6.90859, 6.83168,
      6.7799, 6.71716, 6.78336, 6.65943, 6.63985, 6.62645, 6.54346, 6.46633]
  target_step: 320
  workers:
    compute: [22.9064, 23.1384, 23.1804, 23.2046]
    transfer: [0.517534, 0.517534, 0.517534, 0.517534]
    waiting: [0.78509, 0.553099, 0.511064, 0.486908]
  checks: {lateness: 0.000819212, queueing: 0.0248721, port_bytes_over_payload: 1.03359}
evaluation: {value: 6.233}
