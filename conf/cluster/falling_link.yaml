# The same, with links that fall to a tenth for the middle third of a training.
defaults: [slow_mixed, _self_]
network:
  changes:
    - {factor: 0.1, start: 0.333, end: 0.667}
