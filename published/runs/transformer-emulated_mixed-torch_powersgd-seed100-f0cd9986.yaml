format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: e1bbf11d4d3368670fe6118d23969e43051ef8c8, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 162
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 117.2 Mbit/s, slowness: 0.5}
  seed: 100
  timing: emulated
result:
  id: f9c31e23bb714772beaa015666ed7b9c
  status: ok
  valid: true
  curve:
    step: [1200]
    samples: [38400]
    seconds: [315.637]
    bytes_sent: [161680488]
    value: [5.25584]
  target_step: 1200
  checks: {lateness: 0.0, queueing: 0.0302643, port_bytes_over_payload: 1.09925}
  quality:
    reached: true
    steps: 1101.88
    seconds: 289.853
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.08454, value: 8.04089, seconds: 105.417}
    - {steps: 1083, loss: 1.70692, value: 5.51194, seconds: 284.892}
    - {steps: 1200, loss: 1.65934, value: 5.25584, seconds: 315.637}
    gap: -0.0296119
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 35.7818
    slowness: 0.5
  workers: {}
evaluation: {value: 5.3024}
