# Plain periodic averaging.
strategy:
  _target_: synclab.ModelAveragingStrategy
  every: 32
  codec: null
