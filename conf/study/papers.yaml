# The five papers, with three seeds where a verdict is close. `seed=0` on the command line runs one.
parts:
  - study: bml
  - {study: bml, algorithm: [sharded_ps, bml], seed: [1, 2]}
  - {study: boa, seed: [0, 1, 2]}
  - study: model_averaging
  - study: mean_fusion
  # What asynchrony costs in the end. The link is faster only to shorten DDP's run.
  - &to_the_end
    paper: mean_fusion
    task: [ptb_word, kjv_char]
    task.stop_at_target: false
    cluster.network.bandwidth: 400 Mbit/s
    algorithm: [ddp, mean_fusion, delta_fusion]
  - {<<: *to_the_end, algorithm: [ddp, mean_fusion], seed: [1, 2]}
  - study: cnn
