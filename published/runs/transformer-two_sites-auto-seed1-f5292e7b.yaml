format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, partial_averaging: 1,
  sites: 1, synchroniser: 1, task.transformer: 1}
environment: {commit.synclab: d45055fa7331927805e51355d760db0b201af49c, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 198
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
    name: two_sites
    nodes: 8
    speeds: [0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4, 0.4]
    network:
      bandwidth: 41.31 Mbit/s
      slowness: 1.0
      sites:
      - nodes: [0, 1, 2, 3]
        name: east
        bandwidth: 0.2066 Mbit/s
        slowness: 200.0
        latency: 74 ms
      - nodes: [4, 5, 6, 7]
        name: west
        bandwidth: 0.2066 Mbit/s
        slowness: 200.0
        latency: 74 ms
  seed: 1
  timing: emulated
result:
  id: c26ffa813f4140d8b4f26aa3e6a803f4
  status: ok
  valid: true
  curve:
    step: [467]
    samples: [29888]
    seconds: [84.965]
    bytes_sent: [384996111]
    value: [4.64233]
  target_step: 467
  workers:
    compute: [69.8187, 70.029, 69.8529, 69.8871, 70.3227, 69.8384, 70.0643, 69.6515]
    transfer: [3.92352, 3.92352, 3.92352, 3.92352, 3.92352, 3.92352, 3.92352, 3.92352]
    waiting: [2.51956, 2.30927, 2.48533, 2.4512, 2.01553, 2.49986, 2.27397, 2.68673]
  checks: {lateness: 0.00207324, queueing: 0.0887729, port_bytes_over_payload: 1.06408}
  quality:
    reached: true
    steps: 429.785
    seconds: 79.6079
    obtained: whole
    attempts:
    - {steps: 400, loss: 1.58845, value: 4.89616, seconds: 75.3203}
    - {steps: 467, loss: 1.53522, value: 4.64233, seconds: 84.965}
    gap: -0.0185955
    ddp_loss: 1.55381
    ddp_value: 4.72947
    ideal_seconds: 59.2
    slowness: 200.0
evaluation: {value: 4.692}
