# Keeps DDP's updates where the link allows, and else takes partial averaging.
timing_dependent: true
strategy:
  _target_: synclab.AutoStrategy
  lossy: true
