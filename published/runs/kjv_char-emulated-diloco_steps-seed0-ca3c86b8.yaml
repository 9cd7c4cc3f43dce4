format: 1
revisions: {balance: 1, codecs: 1, emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 24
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
  timing: emulated
result:
  id: 741bf1e0bc4143aeb2680c8068c8d023
  status: ok
  valid: true
  curve:
    step: [16, 24, 32, 40, 56, 64, 72, 80, 96, 104, 112, 120, 136, 144, 152, 160, 176, 184, 192, 200, 216, 224]
    samples: [512, 768, 1024, 1280, 1792, 2048, 2304, 2560, 3072, 3328, 3584, 3840, 4352, 4608, 4864, 5120, 5632,
      5888, 6144, 6400, 6912, 7168]
    seconds: [1.48481, 2.18553, 2.88635, 3.58432, 4.99752, 5.69082, 6.3888, 7.08798, 8.49346, 9.18764, 9.886, 10.5963,
      12.0037, 12.7078, 13.409, 14.1055, 15.5234, 16.2301, 16.9499, 17.647, 19.0546, 19.7619]
    bytes_sent: [3989220, 5979498, 7972250, 9961604, 13943543, 15934613, 17909167, 19916225, 23898761, 25889105,
      27879515, 29874046, 33855130, 35845012, 37835950, 39827086, 43810866, 45806048, 47795336, 49786802, 53767424,
      55757646]
    value: [14.2446, 12.2468, 11.1289, 10.4079, 9.31187, 8.93175, 8.64831, 8.33056, 7.97886, 7.78339, 7.71727, 7.64897,
      7.3699, 7.40393, 7.11517, 7.06925, 6.80416, 6.72092, 6.66978, 6.61295, 6.56627, 6.49755]
  target_step: 224
  workers:
    compute: [16.2115, 16.2081, 16.2265, 16.1664]
    transfer: [3.30097, 3.30097, 3.30097, 3.30097]
    waiting: [0.249507, 0.252834, 0.234422, 0.294566]
  checks: {lateness: 4.24336e-05, queueing: 0.032759, port_bytes_over_payload: 1.0347}
evaluation: {value: 6.30858}
