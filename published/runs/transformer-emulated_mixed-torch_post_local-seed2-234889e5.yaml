format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, pytorch_hooks: 1, task.transformer: 1}
environment: {commit.synclab: a65138289c4676a3a8cb5def80a6ecbdc1a05268, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 15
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
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 1.172 Mbit/s, slowness: 50.0}
  seed: 2
  timing: emulated
result:
  id: 02668098c86044e6adcede185b916544
  status: ok
  valid: true
  curve:
    step: [1200]
    samples: [38400]
    seconds: [387.239]
    bytes_sent: [52437096]
    value: [5.1534]
  target_step: 1200
  checks: {lateness: 0.0, queueing: 0.00134357, port_bytes_over_payload: 1.09159}
  quality:
    reached: true
    steps: 1062.05
    seconds: 345.721
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 2.05029, value: 7.77012, seconds: 141.852}
    - {steps: 1055, loss: 1.69029, value: 5.42108, seconds: 343.599}
    - {steps: 1200, loss: 1.63966, value: 5.1534, seconds: 387.239}
    gap: -0.0380677
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 50.0
  workers: {}
evaluation: {value: 5.17568}
