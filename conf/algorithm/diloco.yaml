# Periodic averaging with outer Nesterov momentum (DiLoCo), on int8 deltas.
strategy:
  _target_: synclab.ModelAveragingStrategy
  every: 16
  outer_lr: 0.7
  outer_momentum: 0.7
  codec: int8
