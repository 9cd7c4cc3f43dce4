# The runs behind the five papers' verdicts and plots. Each paper's own study has more algorithms and settings.
# A verdict needs three seeds. `make results` adds more to the runs of a claim that is close.
seed: [0, 1, 2]
parts:
  - {study: bml, task: lenet5}
  - {study: bml, task: vgg, algorithm: [sharded_ps, bml]}
  # A few steps at VGG-19's ratios of transfer to compute, which bml_links explains.
  - &like_vgg_19
    study: bml
    task: vgg
    task.trainer.limit_train_batches: 24
    cluster.network.slowness: [3, 12]
    algorithm: [sharded_ps, bml]
  - {<<: *like_vgg_19, cluster.network.slowness: 3, algorithm: ps}

  - study: boa

  - &averaging
    paper: model_averaging
    task: fully_connected
    task.partition.alpha: 1000
    cluster.nodes: 1
    algorithm: single
  - {<<: *averaging, cluster.nodes: [2, 4], algorithm: [ddp, one_shot]}
  - {<<: *averaging, cluster.nodes: 4, algorithm: local_sgd}
  - {<<: *averaging, cluster.nodes: 4, task.partition.alpha: 0.3, algorithm: [local_sgd, one_shot]}
  # DDP's step on slower links. A step's time does not depend on the seed.
  - <<: *averaging
    task.epochs: 1
    task.trainer.limit_train_batches: 16
    cluster.nodes: [2, 4]
    cluster.network.slowness: [4, 8, 16, 24]
    algorithm: ddp
    seed: 0

  - &fusion
    paper: mean_fusion
    task: [ptb_word, kjv_char]
    cluster.network.bandwidth: 50 Mbit/s
    algorithm: [ddp, mean_fusion, delta_fusion]
  - <<: *fusion
    algorithm: diloco_steps
    algorithm.strategy.every: 8
    algorithm.strategy.outer_momentum: 0.5
  # What asynchrony costs in the end.
  - &to_the_end
    <<: *fusion
    task.stop_at_target: false
    cluster.network.bandwidth: 200 Mbit/s
    algorithm: [mean_fusion, mean_fusion_in_turn]
  # Only DDP's scores are needed for that. They depend on no timing, so it trains unpaced.
  - {<<: *to_the_end, algorithm: ddp, timing: predicted}

  # The claim on local gradients needs a GPU: see `make gpu-check`, or the study cnn.
  - paper: cnn
    task: cnn
    cluster.nodes: [1, 2, 4, 8]
    cluster.network.bandwidth: 1 Gbit/s
    algorithm: [batch_mode, online_mode]
