# The five papers. `synclab run papers seed=0,1,2` gives every run three seeds.
parts:
  - study: bml
  - study: boa
  - study: model_averaging
  - study: mean_fusion
  # What asynchrony costs in the end. The link is faster only to shorten DDP's run.
  - paper: mean_fusion
    task: [ptb_word, kjv_char]
    task.stop_at_target: false
    cluster.network.bandwidth: 400 Mbit/s
    algorithm: [ddp, mean_fusion, delta_fusion]
  - study: cnn
