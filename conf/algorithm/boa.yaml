# Batch orchestration: exact gradients, with batch sizes by speed.
timing_dependent: true
strategy:
  _target_: synclab.BatchOrchestrationStrategy
  codec: null
