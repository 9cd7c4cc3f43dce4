# Gradients at every step, in one byte a value.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec: int8
