# Measures the first steps, and takes the mildest method that keeps the devices busy.
timing_dependent: true
strategy:
  _target_: synclab.AutoStrategy
  lossy: true
