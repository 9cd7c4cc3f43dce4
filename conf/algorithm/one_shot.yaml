# Workers train alone, and are averaged once at the end.
strategy:
  _target_: synclab.ModelAveragingStrategy
  every: end
