format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: 9a92a0232f3d1d30def092305d219ba940939d70, processor: AMD EPYC, cores: '2', memory: 24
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
    name: torch_post_local
    strategy: {_target_: synclab.lab.runs.baselines.TorchPostLocalSGD, every: 64, warmup_steps: 0}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook
      import PostLocalSGDState, post_localSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=post_localSGD_hook,
      ddp_comm_state=PostLocalSGDState(None, None, 0, False), model_averaging_period=64))
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  timing: emulated
result:
  id: b5110d70851c4a54ac7ced26214f5985
  status: ok
  valid: true
  curve:
    step: [1042]
    samples: [33344]
    seconds: [140.015]
    bytes_sent: [47192472]
    value: [5.41051]
  target_step: 1042
  checks: {lateness: 0.0, queueing: 0.00641153, port_bytes_over_payload: 1.08979}
  quality:
    reached: true
    steps: 1035.94
    seconds: 139.276
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.05305, value: 7.79163, seconds: 61.8025}
    - {steps: 1042, loss: 1.68834, value: 5.41051, seconds: 140.015}
    - {steps: 1200, loss: 1.63695, value: 5.13948, seconds: 157.686}
    gap: 0.00772762
    ddp_loss: 1.68062
    ddp_value: 5.36886
    ideal_seconds: 25.6
    slowness: 50.0
  workers: {}
evaluation: {value: 5.42419}
