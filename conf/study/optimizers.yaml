# The headline's race under nine optimisers. DDP has the same one, at the rate that was best for it
# of three to six, with seed 100.
task: transformer
seed: [0, 1, 2]
cluster: emulated_mixed
cluster.network.slowness: 50
algorithm: auto
parts:
  - {task.model.optimizer: adamw, task.model.lr: 0.01}
  - {task.model.optimizer: nadam, task.model.lr: 0.01}
  - {task.model.optimizer: muon, task.model.lr: 0.04}
  - {task.model.optimizer: lion, task.model.lr: 0.004}
  - {task.model.optimizer: adafactor, task.model.lr: 0.06}
  - {task.model.optimizer: schedule_free, task.model.lr: 0.02}
  - {task.model.optimizer: nesterov, task.model.lr: 0.6}
  # No constant of partial averaging was tuned on these two.
  - {task.model.optimizer: radam, task.model.lr: 0.01}
  - {task.model.optimizer: adagrad, task.model.lr: 0.06}
