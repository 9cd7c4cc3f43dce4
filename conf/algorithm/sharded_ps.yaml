# Exact gradients through a parameter server sharded over the nodes.
strategy:
  _target_: synclab.GradientSyncStrategy
  route: sharded_ps
  codec: null
