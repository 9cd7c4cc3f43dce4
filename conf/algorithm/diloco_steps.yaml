# DiLoCo, with numbers of steps by speed.
defaults: [diloco, _self_]
timing_dependent: true
strategy:
  balance: steps
