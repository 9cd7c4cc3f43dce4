# The same race at full size, on this machine's GPUs. For several hosts, see `synclab train` under torchrun.
paper: mean_fusion
task: [ptb_word_full, kjv_char_full]
cluster: local
algorithm: [ddp, diloco_steps, mean_fusion, delta_fusion]
algorithm.strategy.sample_rate: [0.015625, 0.0625, 0.25]
seed: [0, 1, 2]
