format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 112
spec:
  task:
    name: transformer
    model: {_target_: synclab.lab.tasks.transformer.Transformer, vocabulary_size: 64, window: 32, width: 64, layers: 2,
      heads: 4, optimizer: adamw, lr: 0.01, warmup: 0.1}
    data: {_target_: synclab.lab.tasks.texts.KingJamesBible, unit: character, vocabulary_size: 64, window: 32, batch_size: 8,
      val_tokens: 32768, test_tokens: 65536}
    dataset: king_james_bible
    metric: perplexity
    higher_is_better: false
    steps: 400
    alone: {lr: 0.005}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 7 ms}
    measured: {batch_size: 8, parameters: 109184}
  algorithm:
    name: torch_powersgd
    strategy: {_target_: synclab.lab.runs.baselines.TorchPowerSGD, rank: 2, start_step: 2, bucket_cap_mb: 1024}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook
      import PowerSGDState, powerSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=powerSGD_hook, ddp_comm_state=PowerSGDState(None,
      matrix_approximation_rank=2, start_powerSGD_iter=2)))
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: 08b5e23715ef446aa773cd52f803fd7d
  status: ok
  valid: true
  curve:
    step: [1036]
    samples: [33152]
    seconds: [93.2976]
    bytes_sent: [140264712]
    value: [5.38826]
  target_step: 1036
  checks: {lateness: 0.0, queueing: 0.054073, port_bytes_over_payload: 1.17245}
  quality:
    reached: true
    steps: 998.391
    seconds: 89.9191
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.06203, value: 7.86193, seconds: 36.1636}
    - {steps: 1036, loss: 1.68422, value: 5.38826, seconds: 93.2976}
    - {steps: 1200, loss: 1.64269, value: 5.16906, seconds: 108.03}
    gap: -0.00472975
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
  workers: {}
evaluation: {value: 5.4328}
