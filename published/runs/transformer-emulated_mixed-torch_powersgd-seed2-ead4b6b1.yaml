format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: 05e83d21024ff006a4c47c439c49200f74431cfc, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 0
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
    strategy: {_target_: synclab.lab.runs.baselines.TorchPowerSGD, rank: 8, start_step: 2, bucket_cap_mb: 1024}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook
      import PowerSGDState, powerSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=powerSGD_hook, ddp_comm_state=PowerSGDState(None,
      matrix_approximation_rank=8, start_powerSGD_iter=2), bucket_cap_mb=1024))
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 2
  timing: emulated
result:
  id: 1698f40de4df4bf08830ee22985f9ae8
  status: ok
  valid: true
  curve:
    step: [494]
    samples: [15808]
    seconds: [165.663]
    bytes_sent: [239523384]
    value: [5.39085]
  target_step: 494
  checks: {lateness: 0.0, queueing: 0.00896701, port_bytes_over_payload: 1.07184}
  quality:
    reached: true
    steps: 488.835
    seconds: 163.949
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.7444, value: 5.72244, seconds: 134.483}
    - {steps: 494, loss: 1.6847, value: 5.39085, seconds: 165.663}
    - {steps: 541, loss: 1.66293, value: 5.27475, seconds: 181.253}
    gap: 0.00697756
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 5.0
  workers: {}
evaluation: {value: 5.42305}
