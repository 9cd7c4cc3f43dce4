# DiLoCo as published: fp32, equal shares, and rounds that are waited for. The paper's 500 steps a round
# would leave a training of 400 steps with no outer step at all.
baseline: true
strategy:
  _target_: synclab.DiLoCoStrategy
  every: 8
  outer_lr: 0.7
  outer_momentum: 0.9
