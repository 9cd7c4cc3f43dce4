# Exact gradients through one parameter server, on node 0.
strategy:
  _target_: synclab.GradientSyncStrategy
  route: ps
  codec: null
