# The CUDA-cluster paper's batch mode: workers sum the gradients of their patterns, then synchronise.
strategy:
  _target_: synclab.GradientSyncStrategy
