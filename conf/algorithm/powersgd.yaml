# Gradients at every step, as low-rank factors.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec:
    _target_: synclab.codecs.PowerSGD
    rank: 8
