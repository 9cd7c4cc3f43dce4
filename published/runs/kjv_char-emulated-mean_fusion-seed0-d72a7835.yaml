format: 1
revisions: {codecs: 1, emulator: 1, mean_fusion: 1, measure: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 32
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
  timing: emulated
result:
  id: ce7b73638ac04044b814586b7fd01a08
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320, 330, 340, 350]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240, 10560, 10880, 11200]
    seconds: [0.833715, 1.58248, 2.27971, 3.05289, 3.80351, 4.55573, 5.30893, 6.07197, 6.83247, 7.5883, 8.27682,
      9.03277, 9.78404, 10.6148, 11.3662, 12.0566, 12.8193, 13.5813, 14.3417, 15.0277, 15.8573, 16.5326, 17.2899,
      18.0543, 18.9427, 19.7457, 20.4977, 21.1829, 21.9252, 22.6711, 23.4167, 24.1621, 24.9149, 25.6631, 26.4248]
    bytes_sent: [3285836, 6232407, 8541677, 14153502, 19031265, 23633198, 26527220, 30854873, 33988142, 38321832,
      42666217, 47713885, 52366649, 55666672, 60303512, 63869548, 66638895, 68280898, 71562624, 75496182, 79112602,
      82399086, 87393900, 92890984, 98761649, 103532725, 107150225, 112496670, 116787201, 121216339, 125481697,
      128114713, 133029010, 137568335, 142670193]
    value: [21.8585, 15.9232, 14.1177, 11.7811, 10.9394, 10.2676, 9.9736, 9.41025, 9.06857, 8.80641, 8.50016, 8.3553,
      8.16916, 7.98347, 7.87868, 7.6833, 7.72795, 7.51927, 7.47801, 7.33149, 7.32209, 7.12498, 7.03996, 6.99876,
      6.9618, 6.86549, 6.73929, 6.77041, 6.76039, 6.76191, 6.64829, 6.63761, 6.52855, 6.5287, 6.42936]
  target_step: 350
  workers:
    compute: [24.9379, 24.9708, 25.0465, 25.0019]
    transfer: [0.578722, 0.578722, 0.578722, 0.578722]
    waiting: [0.90821, 0.875326, 0.799627, 0.844185]
  checks: {lateness: 0.000302832, queueing: 0.0299975, port_bytes_over_payload: 1.02458}
evaluation: {value: 6.23011}
