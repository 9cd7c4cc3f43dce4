# Batch orchestration beside stock DDP and its paper's baseline, on steady and on disturbed devices.
paper: boa
task: resnet
cluster: [eight_mixed, eight_disturbed]
algorithm: [ddp, backup_workers, boa]
seed: 0
