format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: 6b3656eab8d177fd7c140d28de77abf1abb17eeb, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 6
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
    strategy: {_target_: synclab.lab.runs.baselines.TorchPowerSGD, rank: 1, start_step: 2, bucket_cap_mb: 1024}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook
      import PowerSGDState, powerSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=powerSGD_hook, ddp_comm_state=PowerSGDState(None,
      matrix_approximation_rank=1, start_powerSGD_iter=2)))
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: ecb909039e5c490a83dbc16e5ed78801
  status: ok
  valid: true
  curve:
    step: [1200]
    samples: [38400]
    seconds: [133.769]
    bytes_sent: [92675688]
    value: [7.18308]
  checks: {lateness: 0.00361138, queueing: 0.116311, port_bytes_over_payload: 1.2047}
  quality:
    reached: false
    steps: 1200.0
    seconds: 133.769
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.2103, value: 9.11847, seconds: 44.8507}
    - {steps: 1200, loss: 1.97173, value: 7.18308, seconds: 133.769}
    gap: 0.282777
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 0.5
  workers: {}
evaluation: {value: 7.23446}
