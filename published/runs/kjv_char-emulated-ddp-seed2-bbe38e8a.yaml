format: 1
revisions: {emulator: 1, measure: 1, task.kjv_char: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 109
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
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: fe6bf05816824f028fdbae1f484e1782
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320]
    seconds: [3.98698, 7.89426, 11.8023, 15.7239, 19.6357, 23.5473, 27.4674, 31.4215, 35.3408, 39.2613, 43.1667,
      47.0836, 51.022, 54.9925, 58.9705, 62.8941, 66.8295, 70.7639, 74.6951, 78.6202, 82.5447, 86.4527, 90.3746,
      94.3131, 98.2249, 102.144]
    bytes_sent: [77641122, 155290548, 232940430, 310587042, 388235700, 465880384, 543529518, 621205718, 698853092,
      776500070, 854147750, 931792684, 1009444940, 1087061252, 1164683702, 1242331736, 1319976962, 1397594268, 1475274626,
      1552919324, 1630567226, 1708212704, 1785861530, 1863510362, 1941160580, 2018809538]
    value: [15.5892, 12.3915, 10.4445, 9.49414, 8.93124, 8.62383, 8.42643, 8.03919, 7.8172, 7.72537, 7.71212, 7.51188,
      7.32653, 7.30238, 7.22142, 7.08539, 6.98031, 6.87981, 6.91709, 6.84194, 6.70817, 6.62421, 6.50443, 6.51312,
      6.51404, 6.42949]
  target_step: 260
  workers:
    compute: [18.9354, 18.8308, 18.7605, 18.7235]
    transfer: [82.4331, 82.4331, 82.4331, 82.4331]
    waiting: [0.775387, 0.880018, 0.950242, 0.987284]
  checks: {lateness: 0.0, queueing: 0.0260043, port_bytes_over_payload: 1.02558}
evaluation: {value: 6.22287}
