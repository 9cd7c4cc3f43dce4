# Exact gradients at every step: DDP's updates.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec: null
