# Both fusion rules beside DDP and periodic averaging. At 50 Mbit/s, these models have the reference
# setting's ratio of transfer to compute.
paper: mean_fusion
task: [ptb_word, kjv_char]
cluster: [emulated, emulated_mixed]
cluster.network.bandwidth: 50 Mbit/s
seed: 0
parts:
  - cluster: emulated
    algorithm: [mean_fusion, delta_fusion]
    algorithm.strategy.sample_rate: [0.0625, 0.25]
  - cluster: emulated_mixed
    algorithm: [mean_fusion, delta_fusion]
  - algorithm: [ddp, diloco_steps]
    algorithm.strategy.every: 8
    algorithm.strategy.outer_momentum: 0.5
