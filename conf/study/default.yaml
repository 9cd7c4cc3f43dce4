task: transformer
cluster: slow_mixed
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published]
seed: 0
