format: 1
revisions: {emulator: 1, length_search: 1, measure: 1, task.lstm: 1}
environment: {commit.synclab: 5050b32af96436df83d6453551e650b567b6bf92, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 7
spec:
  task:
    name: lstm
    model: {_target_: synclab.lab.tasks.language.LSTMLanguageModel, vocabulary_size: 64, embedding: 32, hidden: 128,
      optimizer: adam, lr: 0.04, warmup: 0.1}
    data: {_target_: synclab.lab.tasks.texts.KingJamesBible, unit: character, vocabulary_size: 64, window: 32, batch_size: 8,
      val_tokens: 32768, test_tokens: 65536}
    dataset: king_james_bible
    metric: perplexity
    higher_is_better: false
    steps: 400
    alone: {lr: 0.02}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 7 ms}
    measured: {batch_size: 8, parameters: 93248}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 2.502 Mbit/s, slowness: 20.0}
  seed: 2
  timing: emulated
result:
  id: 75cedc4ef32242fdbfc484973c9fe85f
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [12800]
    seconds: [861.991]
    bytes_sent: [895190376]
    value: [4.58869]
  target_step: 400
  checks: {lateness: 0.0, queueing: 0.00154791, port_bytes_over_payload: 1.07453}
  quality:
    reached: true
    steps: 400.0
    seconds: 861.991
    obtained: unpaced
    attempts:
    - {steps: 400, loss: 1.5236, value: 4.58869, seconds: 861.991}
    gap: 0.0
    ddp_loss: 1.5236
    ddp_value: 4.58869
    ideal_seconds: 35.7818
    slowness: 20.0
  workers: {}
evaluation: {value: 4.62621}
