# Synchronous steps that drop the last gradient.
timing_dependent: true
strategy:
  _target_: synclab.BackupWorkersStrategy
  backups: 1
  dedicated_node: auto
