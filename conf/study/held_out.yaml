# A task, a size and an optimiser that no setting of partial averaging was tuned on. Each rate is the best
# for DDP of three or four, with seed 100.
seed: [0, 1, 2]
cluster: emulated_mixed
cluster.network.slowness: 20
algorithm: [auto, ddp]
parts:
  - task: mlp
  - task: transformer
    task.model.width: 128
    task.model.lr: 0.005
    task.step_time.per_sample: 14 ms
  - task: transformer
    task.model.optimizer: rmsprop
    task.model.lr: 0.005
