# DiLoCo as published: fp32, equal shares, and rounds that are waited for. The paper's 500 steps a round
# would leave a training of 400 steps with no outer step at all. Of 4, 16, 32 and 64, this many ended best on
# the task transformer, with seed 100.
baseline: true
strategy:
  _target_: synclab.DiLoCoStrategy
  every: 16
  outer_lr: 0.7
  outer_momentum: 0.9
