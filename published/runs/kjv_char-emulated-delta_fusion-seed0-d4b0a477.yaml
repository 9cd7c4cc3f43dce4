format: 1
revisions: {codecs: 1, emulator: 1, mean_fusion: 1, measure: 1, synchroniser: 1, task.kjv_char: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 29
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
  timing: emulated
result:
  id: a0c34af4233a4d81b65fcd84987cdb87
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920]
    seconds: [0.830307, 1.59799, 2.35332, 3.11464, 3.90433, 4.68354, 5.44771, 6.21979, 6.97824, 7.66362, 8.43095,
      9.18981, 9.9479, 10.6963, 11.3817, 12.2238, 12.9096, 13.6714, 14.428, 15.1804, 15.9344, 16.6074, 17.3628,
      18.1986, 19.0325, 19.8332, 20.5098, 21.2612, 22.0164, 22.7758, 23.5294]
    bytes_sent: [3011904, 6298474, 9194211, 15092642, 19636859, 25074891, 27643689, 32139356, 35445136, 39692335,
      44283587, 49191032, 54453319, 57577021, 62493078, 67511670, 69225279, 70868592, 74152394, 77762973, 82528410,
      86317962, 90886555, 96160917, 100917499, 105108411, 109555287, 115278766, 119445880, 124050483, 129294497]
    value: [21.5966, 15.0781, 13.0309, 11.462, 10.4351, 9.69318, 9.39657, 8.85678, 8.66982, 8.46714, 8.2095, 8.05989,
      7.87363, 7.69056, 7.70145, 7.44446, 7.42378, 7.18181, 7.08695, 6.99851, 6.97352, 6.83378, 6.76319, 6.72771,
      6.72394, 6.70156, 6.56073, 6.52742, 6.50483, 6.50426, 6.46945]
  target_step: 310
  workers:
    compute: [21.9928, 22.1686, 22.1685, 22.2557]
    transfer: [0.573701, 0.573701, 0.573701, 0.573701]
    waiting: [0.962885, 0.787031, 0.78722, 0.699947]
  checks: {lateness: 0.0003721, queueing: 0.0315007, port_bytes_over_payload: 1.02434}
evaluation: {value: 6.18935}
