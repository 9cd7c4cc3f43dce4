# DiLoCo, with batch sizes by speed.
defaults: [diloco, _self_]
timing_dependent: true
strategy:
  balance: batch
