format: 1
revisions: {emulator: 1, measure: 1, task.ptb_word: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 146
spec:
  task:
    name: ptb_word
    model: {_target_: synclab.lab.tasks.language.LSTMLanguageModel, vocabulary_size: 2000, embedding: 112, hidden: 112,
      tied: true, clip: 1.0, optimizer: adam, lr: 0.015}
    data: {_target_: synclab.lab.tasks.texts.PennTreebank, unit: word, vocabulary_size: 2000, window: 8, batch_size: 8,
      train_tokens: 64000, val_tokens: 3072}
    dataset: penn_treebank
    metric: perplexity
    higher_is_better: false
    target: 122.0
    epochs: 3
    snapshot_samples: 320
    step_time: {fixed: 7 ms, per_sample: 8 ms}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  timing: emulated
result:
  id: 98788664cf114f1d9532185a96924a4c
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320, 330]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240, 10560]
    seconds: [4.17687, 8.295, 12.4127, 16.5318, 20.6598, 24.7918, 28.9245, 33.0351, 37.131, 41.2257, 45.3555, 49.4973,
      53.597, 57.7101, 61.8218, 65.9361, 70.0526, 74.1635, 78.2711, 82.3872, 86.4946, 90.6111, 94.7138, 98.8118,
      102.901, 107.017, 111.127, 115.252, 119.358, 123.473, 127.594, 131.707, 135.905]
    bytes_sent: [80452884, 160896342, 241331108, 321775028, 402211160, 482642150, 563066318, 643518212, 723967358,
      804417008, 884862974, 965303348, 1045757824, 1126209190, 1206663328, 1287115234, 1367565346, 1448016844, 1528468804,
      1608916948, 1689367228, 1769820256, 1850270302, 1930721944, 2011172716, 2091620782, 2172074866, 2252527750,
      2332974750, 2413428568, 2493875820, 2574311358, 2654683068]
    value: [340.41, 252.739, 220.173, 202.014, 192.787, 180.111, 174.969, 169.52, 165.319, 162.941, 155.803, 154.342,
      150.732, 147.134, 147.216, 144.659, 142.052, 139.597, 136.097, 135.832, 133.741, 130.228, 127.983, 126.111,
      124.411, 123.387, 124.631, 124.649, 124.727, 124.629, 123.996, 122.533, 121.444]
  target_step: 330
  workers:
    compute: [23.7505, 23.8027, 23.8246, 23.6251]
    transfer: [111.063, 111.063, 111.063, 111.063]
    waiting: [1.092, 1.03984, 1.01789, 1.21739]
  checks: {lateness: 0.0, queueing: 0.0415383, port_bytes_over_payload: 1.0242}
evaluation: {value: 121.069}
