format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 23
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
    strategy: {_target_: synclab.lab.runs.baselines.TorchPowerSGD, rank: 4, start_step: 2, bucket_cap_mb: 1024}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook
      import PowerSGDState, powerSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=powerSGD_hook, ddp_comm_state=PowerSGDState(None,
      matrix_approximation_rank=4, start_powerSGD_iter=2)))
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: cd378d654f414e90ba12fd7709c041c9
  status: ok
  valid: true
  curve:
    step: [655]
    samples: [20960]
    seconds: [507.132]
    bytes_sent: [165737808]
    value: [5.41886]
  target_step: 655
  checks: {lateness: 0.0, queueing: 0.00444907, port_bytes_over_payload: 1.08991}
  quality:
    reached: true
    steps: 639.146
    seconds: 495.293
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.87136, value: 6.4971, seconds: 316.723}
    - {steps: 655, loss: 1.68989, value: 5.41886, seconds: 507.132}
    - {steps: 921, loss: 1.58011, value: 4.85549, seconds: 705.754}
    gap: 0.000934243
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.45375}
