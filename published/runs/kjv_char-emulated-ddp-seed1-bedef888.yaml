format: 1
revisions: {emulator: 1, measure: 1, task.kjv_char: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 101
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
  seed: 1
  timing: emulated
result:
  id: 495d4b11b59b479fa27a62f345a7f95e
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680]
    seconds: [3.96568, 7.89726, 11.7899, 15.7187, 19.6175, 23.5285, 27.434, 31.3931, 35.3238, 39.266, 43.1852, 47.1186,
      51.0441, 54.9654, 58.9056, 62.942, 66.8731, 70.7907, 74.7057, 78.6179, 82.5296, 86.4463, 90.3573, 94.2768]
    bytes_sent: [77638680, 155284758, 232930644, 310579020, 388229124, 465876348, 543515208, 621157404, 698793180,
      776434026, 854077350, 931726148, 1009372808, 1087013402, 1164648146, 1242277544, 1319923148, 1397573086, 1475220460,
      1552869844, 1630515174, 1708168834, 1785817600, 1863468088]
    value: [15.2526, 11.6178, 10.4594, 9.66646, 9.08209, 8.653, 8.21309, 8.04155, 7.77425, 7.65558, 7.61129, 7.32698,
      7.26747, 7.17697, 7.00733, 6.85341, 6.77901, 6.75365, 6.72113, 6.67218, 6.66472, 6.53811, 6.5481, 6.40076]
  target_step: 240
  workers:
    compute: [17.3335, 17.3979, 17.345, 17.2944]
    transfer: [76.1285, 76.1285, 76.1285, 76.1285]
    waiting: [0.814794, 0.750384, 0.803295, 0.853935]
  checks: {lateness: 0.000163084, queueing: 0.0277044, port_bytes_over_payload: 1.02556}
evaluation: {value: 6.23711}
