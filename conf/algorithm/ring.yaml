# Exact gradients round a ring.
strategy:
  _target_: synclab.GradientSyncStrategy
  route: ring
  codec: null
