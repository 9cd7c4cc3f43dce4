format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 20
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
  seed: 100
  timing: emulated
result:
  id: c29321d2cc864e139c560a17e8a22bf8
  status: ok
  valid: true
  curve:
    step: [1036]
    samples: [33152]
    seconds: [139.603]
    bytes_sent: [47192328]
    value: [5.44956]
  target_step: 1036
  checks: {lateness: 0.0, queueing: 0.00641153, port_bytes_over_payload: 1.08979}
  quality:
    reached: true
    steps: 1026.89
    seconds: 138.489
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.05853, value: 7.83445, seconds: 61.8025}
    - {steps: 1036, loss: 1.69553, value: 5.44956, seconds: 139.603}
    - {steps: 1200, loss: 1.64353, value: 5.17339, seconds: 157.686}
    gap: 0.00658321
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
  workers: {}
evaluation: {value: 5.47532}
