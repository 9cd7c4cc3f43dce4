# The five papers, with three seeds where a verdict is close. `seed=0` on the command line runs one.
parts:
  - study: bml
  - {study: bml, algorithm: [sharded_ps, bml], seed: [1, 2]}
  - {study: boa, seed: [0, 1, 2]}
  - study: model_averaging
  - study: mean_fusion
  # What asynchrony costs in the end. The link shortens DDP's run, and a faster one would overload two cores.
  - &to_the_end
    paper: mean_fusion
    task: [ptb_word, kjv_char]
    task.stop_at_target: false
    cluster.network.bandwidth: 200 Mbit/s
    algorithm: [ddp, mean_fusion, delta_fusion]
  - {<<: *to_the_end, algorithm: [ddp, mean_fusion], seed: [1, 2]}
  - study: cnn
