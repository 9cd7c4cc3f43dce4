# Averages as much of the model at every step as the link carries meanwhile.
strategy:
  _target_: synclab.PartialAveragingStrategy
  every: null
  bits: null
  balance: batch
timing_dependent: true
