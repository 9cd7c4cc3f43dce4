# As auto, where each node trains on the shard that task.partition gives it, and counts by that shard's size.
timing_dependent: true
strategy:
  _target_: synclab.AutoStrategy
  lossy: true
  own_data: true
