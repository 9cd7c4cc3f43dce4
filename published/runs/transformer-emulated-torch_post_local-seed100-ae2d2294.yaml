format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: d0acbd2c59bd5d61375f68919c6446bc9c35032c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 59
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
    strategy: {_target_: synclab.lab.runs.baselines.TorchPostLocalSGD, every: 16, warmup_steps: 0}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook
      import PostLocalSGDState, post_localSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=post_localSGD_hook,
      ddp_comm_state=PostLocalSGDState(None, None, 0, False), model_averaging_period=16))
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1.638 Mbit/s, slowness: 50.0}
  seed: 100
  timing: emulated
result:
  id: f35092cfff3a4bd188c63f1f0ea17006
  status: ok
  valid: true
  curve:
    step: [711]
    samples: [22752]
    seconds: [213.115]
    bytes_sent: [120556176]
    value: [5.42739]
  target_step: 711
  checks: {lateness: 0.0, queueing: 0.00318085, port_bytes_over_payload: 1.07756}
  quality:
    reached: true
    steps: 695.771
    seconds: 208.722
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.88919, value: 6.61404, seconds: 123.398}
    - {steps: 711, loss: 1.69146, value: 5.42739, seconds: 213.115}
    - {steps: 1000, loss: 1.58639, value: 4.88609, seconds: 294.486}
    gap: 0.00250745
    ddp_loss: 1.68895
    ddp_value: 5.4138
    ideal_seconds: 25.6
    slowness: 50.0
  workers: {}
evaluation: {value: 5.46149}
