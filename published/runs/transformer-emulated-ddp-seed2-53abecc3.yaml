format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.transformer: 1}
environment: {commit.synclab: e6fb5017ab69bcef0b136fed81384bc02ac2fbad, processor: AMD EPYC, cores: '2', memory: 24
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
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 163.8 Mbit/s, slowness: 0.5}
  seed: 2
  timing: emulated
result:
  id: ecee9f5fb0ff409d94755ba519552627
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [41.564]
    bytes_sent: [1048175976]
    value: [5.35336]
  target_step: 400
  checks: {lateness: 0.0, queueing: 0.0332063, port_bytes_over_payload: 1.02915}
  quality:
    reached: true
    steps: 400.0
    seconds: 41.564
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.67772, value: 5.35336, seconds: 41.564}
    gap: 0.0
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 25.6
    slowness: 0.5
  workers: {}
evaluation: {value: 5.38541}
