# The same nodes, two of them with slower devices.
defaults: [emulated, _self_]
speeds: [1, 1, 0.5, 0.25]
