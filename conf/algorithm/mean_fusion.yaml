# The paper's rule: the mean of every worker's latest model.
timing_dependent: true
strategy:
  _target_: synclab.MeanFusionStrategy
  fusion: mean
  sample_rate: 0.25
  codec: int8
  dedicated_node: auto
