# The same, among the methods that make DDP's updates.
defaults: [auto, _self_]
strategy:
  lossy: false
