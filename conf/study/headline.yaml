# The published figures: the time to DDP's quality, for AutoStrategy and the baselines.
task: transformer
seed: [0, 1, 2]
cluster: [emulated_mixed, emulated, eight_slow]
cluster.network.slowness: [0.5, 5, 50]
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published]
