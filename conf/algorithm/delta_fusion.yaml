# Workers' deltas, applied as they arrive, with delayed momentum.
defaults: [mean_fusion, _self_]
strategy:
  fusion: delta
  outer_lr: 0.8
  outer_momentum: 0.2
