format: 1
revisions: {emulator: 1, measure: 1, task.kjv_char: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 114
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
  timing: emulated
result:
  id: 817411bced3345ac9937e47f9e0c0f89
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320]
    seconds: [4.00227, 7.92394, 11.8611, 15.816, 19.7527, 23.6863, 27.62, 31.6055, 35.7961, 39.7165, 43.6449, 47.6006,
      51.5498, 55.6234, 59.8171, 64.0533, 68.6165, 73.5906, 78.643, 83.6057, 87.7553, 91.6864, 95.614, 99.5635,
      103.48, 107.409]
    bytes_sent: [77631394, 155282616, 232913580, 310544916, 388177914, 465817908, 543443562, 621021412, 698557796,
      776201034, 853845660, 931478592, 1009112820, 1086673680, 1164207634, 1241771364, 1319249536, 1396759342, 1474188996,
      1551569026, 1629124960, 1706770288, 1784419972, 1862068756, 1939718284, 2017366132]
    value: [15.4005, 11.7909, 10.4816, 9.48024, 8.91791, 8.5889, 8.37599, 8.04224, 7.75934, 7.59304, 7.46903, 7.33198,
      7.25842, 7.28456, 6.96113, 6.91776, 6.82747, 6.78807, 6.6249, 6.64959, 6.59266, 6.52792, 6.6578, 6.60401,
      6.52961, 6.37747]
  target_step: 260
  workers:
    compute: [18.9502, 18.995, 18.8785, 18.9483]
    transfer: [87.011, 87.011, 87.011, 87.011]
    waiting: [1.44752, 1.40266, 1.51924, 1.44943]
  checks: {lateness: 0.00361714, queueing: 0.0788108, port_bytes_over_payload: 1.02488}
evaluation: {value: 6.18644}
