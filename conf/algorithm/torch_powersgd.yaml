# PyTorch's PowerSGD hook.
baseline: true
strategy:
  _target_: synclab.lab.runs.baselines.TorchPowerSGD
  rank: 8
  start_step: 2
  # One bucket: on gloo the hook's collectives for several buckets can overtake one another.
  bucket_cap_mb: 1024
python: >-
  from pytorch_lightning.strategies import DDPStrategy;
  from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook import PowerSGDState, powerSGD_hook;
  Trainer(strategy=DDPStrategy(ddp_comm_hook=powerSGD_hook, ddp_comm_state=PowerSGDState(None,
  matrix_approximation_rank=${.strategy.rank}, start_powerSGD_iter=${.strategy.start_step}),
  bucket_cap_mb=${.strategy.bucket_cap_mb}))
