format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: 05e83d21024ff006a4c47c439c49200f74431cfc, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 1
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
      matrix_approximation_rank=4, start_powerSGD_iter=2), bucket_cap_mb=1024))
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: 9346d331aaee4be0bf6be8bd71aad5af
  status: ok
  valid: true
  curve:
    step: [649]
    samples: [20768]
    seconds: [296.534]
    bytes_sent: [164263104]
    value: [5.38948]
  target_step: 649
  checks: {lateness: 0.0, queueing: 0.00314046, port_bytes_over_payload: 1.08963}
  quality:
    reached: true
    steps: 642.683
    seconds: 293.774
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.84408, value: 6.32231, seconds: 187.721}
    - {steps: 649, loss: 1.68445, value: 5.38948, seconds: 296.534}
    - {steps: 855, loss: 1.59881, value: 4.94714, seconds: 386.556}
    gap: 0.006724
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 25.6
    slowness: 50.0
  workers: {}
evaluation: {value: 5.42029}
