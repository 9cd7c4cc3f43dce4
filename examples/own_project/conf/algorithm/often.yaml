strategy:
  _target_: synclab.ModelAveragingStrategy
  every: 8
  codec: int8
