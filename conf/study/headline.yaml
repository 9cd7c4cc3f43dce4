# The published figures: the time to DDP's quality, for AutoStrategy and the baselines.
task: transformer
seed: [0, 1, 2]
cluster.network.slowness: [0.5, 5, 50]
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published]
parts:
  - cluster: [emulated_mixed, emulated]
  # Two cores keep up with eight ranks only if their devices are slower. The links follow, so R stays.
  - cluster: eight_mixed
    task.step_time.fixed: 12 ms
    task.step_time.per_sample: 10.5 ms
