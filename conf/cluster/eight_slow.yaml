# The mixed eight with slower devices, so that two cores keep up with a transformer on each.
defaults: [eight_mixed, _self_]
speeds: [0.6, 0.6, 0.6, 0.3, 0.3, 0.3, 0.15, 0.15]
