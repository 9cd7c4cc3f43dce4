format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: ce0335641aed87aded467b75eca5ded23b83514f, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 5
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
  seed: 1
  timing: emulated
result:
  id: 67fd032cbb284accafe85b13bd177ff5
  status: ok
  valid: true
  curve:
    step: [482]
    samples: [15424]
    seconds: [161.682]
    bytes_sent: [233809176]
    value: [5.31594]
  target_step: 482
  checks: {lateness: 0.0, queueing: 0.00896701, port_bytes_over_payload: 1.07184}
  quality:
    reached: true
    steps: 474.707
    seconds: 159.263
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.73442, value: 5.66565, seconds: 134.483}
    - {steps: 482, loss: 1.67071, value: 5.31594, seconds: 161.682}
    - {steps: 545, loss: 1.63707, value: 5.14007, seconds: 182.579}
    gap: 0.00474095
    ddp_loss: 1.66597
    ddp_value: 5.29079
    ideal_seconds: 35.7818
    slowness: 5.0
  workers: {}
evaluation: {value: 5.36205}
