# Gradients at every step, in half precision.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec: fp16
