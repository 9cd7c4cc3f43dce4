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
    name: torch_post_local
    strategy: {_target_: synclab.lab.runs.baselines.TorchPostLocalSGD, every: 4, warmup_steps: 0}
    baseline: true
    python: from pytorch_lightning.strategies import DDPStrategy; from torch.distributed.algorithms.ddp_comm_hooks.post_localSGD_hook
      import PostLocalSGDState, post_localSGD_hook; Trainer(strategy=DDPStrategy(ddp_comm_hook=post_localSGD_hook,
      ddp_comm_state=PostLocalSGDState(None, None, 0, False), model_averaging_period=4))
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 11.72 Mbit/s, slowness: 5.0}
  seed: 2
  timing: emulated
result:
  id: 50121be0bfc74b53895eead8f6bcce0d
  status: ok
  valid: true
  curve:
    step: [515]
    samples: [16480]
    seconds: [183.802]
    bytes_sent: [340666416]
    value: [5.40104]
  target_step: 515
  checks: {lateness: 0.0, queueing: 0.0074455, port_bytes_over_payload: 1.05181}
  quality:
    reached: true
    steps: 513.341
    seconds: 183.214
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.7715, value: 5.87967, seconds: 143.048}
    - {steps: 515, loss: 1.68659, value: 5.40104, seconds: 183.802}
    - {steps: 613, loss: 1.63011, value: 5.10442, seconds: 218.193}
    gap: 0.00886643
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 5.0
  workers: {}
evaluation: {value: 5.45812}
