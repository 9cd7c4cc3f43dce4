format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: 1fa595601b1c56a37076dfa8b9410eb023d5b097, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 98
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
    name: auto
    strategy: {_target_: synclab.AutoStrategy, lossy: true}
    timing_dependent: true
  cluster:
    name: emulated_mixed
    nodes: 4
    speeds: [1.0, 1.0, 0.5, 0.25]
    network: {bandwidth: 0.2929 Mbit/s, slowness: 200.0}
  seed: 2
  timing: emulated
result:
  id: e2b2ba89ce05452a9fcb6abfb5c8f3ef
  status: ok
  valid: true
  curve:
    step: [460]
    samples: [14720]
    seconds: [50.9458]
    bytes_sent: [7086489]
    value: [5.27802]
  target_step: 460
  workers:
    compute: [46.2388, 46.1582, 46.218, 45.9225]
    transfer: [2.39996, 2.39996, 2.39996, 2.39996]
    waiting: [0.379954, 0.460526, 0.400784, 0.696258]
  checks: {lateness: 0.0, queueing: 0.0109606, port_bytes_over_payload: 1.36719}
  quality:
    reached: true
    steps: 427.292
    seconds: 47.0926
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.70926, value: 5.52489, seconds: 43.8773, loss_bound: 0.101997}
    - {steps: 460, loss: 1.66355, value: 5.27802, seconds: 50.9458, loss_bound: 0.102261}
    gap: -0.0141746
    ddp_loss: 1.67772
    ddp_value: 5.35336
    ideal_seconds: 35.7818
    slowness: 200.0
evaluation: {value: 5.31668}
