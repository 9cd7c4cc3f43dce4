# Gradients at every step, in bfloat16.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec: bf16
