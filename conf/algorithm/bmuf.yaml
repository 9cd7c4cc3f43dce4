# Periodic averaging with block momentum (BMUF): 1 - 1/M for M = 4 workers.
strategy:
  _target_: synclab.ModelAveragingStrategy
  every: 32
  outer_lr: 1.0
  outer_momentum: 0.75
  codec: null
