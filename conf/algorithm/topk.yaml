# Gradients at every step: only the largest values.
strategy:
  _target_: synclab.GradientSyncStrategy
  codec:
    _target_: synclab.codecs.TopK
    fraction: 0.01
