# DiLoCo in fragments that travel while training goes on.
defaults: [diloco, _self_]
strategy:
  outer_momentum: 0.6
  overlap: true
