# Gradients at every step, in half a byte a value.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec: int4
