# The headline's race on links that fall to a tenth in mid-run, and come back.
task: transformer
seed: [0, 1, 2]
cluster: falling_link
algorithm: [auto, single, ddp, torch_powersgd, torch_post_local, diloco_published]
