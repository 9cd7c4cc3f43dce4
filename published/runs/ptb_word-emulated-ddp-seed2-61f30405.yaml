format: 1
revisions: {emulator: 1, measure: 1, task.ptb_word: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 148
spec:
  task:
    name: ptb_word
    model: {_target_: synclab.lab.tasks.language.LSTMLanguageModel, vocabulary_size: 2000, embedding: 112, hidden: 112,
      tied: true, clip: 1.0, optimizer: adam, lr: 0.015}
    data: {_target_: synclab.lab.tasks.texts.PennTreebank, unit: word, vocabulary_size: 2000, window: 8, batch_size: 8,
      train_tokens: 64000, val_tokens: 3072}
    dataset: penn_treebank
    metric: perplexity
    higher_is_better: false
    target: 122.0
    epochs: 3
    snapshot_samples: 320
    step_time: {fixed: 7 ms, per_sample: 8 ms}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 50 Mbit/s}
  seed: 2
  timing: emulated
result:
  id: 3a6af4b0ba334bb59a500ff96af2bacd
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300, 310, 320]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600, 9920, 10240]
    seconds: [4.15525, 8.26259, 12.3701, 16.4779, 20.5873, 24.7036, 28.7951, 32.8965, 37.0007, 41.1192, 45.2983,
      49.5367, 53.6463, 57.7457, 61.8277, 65.9333, 70.0486, 74.1468, 78.2488, 82.3659, 86.4714, 90.6659, 94.9289,
      99.4757, 104.469, 109.683, 115.378, 120.677, 126.022, 130.465, 134.649, 138.823]
    bytes_sent: [80455896, 160909704, 241364040, 321816660, 402264612, 482718024, 563170040, 643628214, 724082814,
      804533136, 884916036, 965300140, 1045752760, 1126206316, 1206660124, 1287104698, 1367569060, 1448024320, 1528477204,
      1608928570, 1689379672, 1769759518, 1850144774, 1930451818, 2010755586, 2091072872, 2171356492, 2251651140,
      2331930108, 2412337006, 2492717812, 2573148414]
    value: [311.784, 244.209, 226.437, 203.441, 188.67, 181.863, 171.311, 169.129, 169.078, 163.407, 158.249, 156.191,
      154.191, 151.083, 144.101, 142.266, 137.004, 133.9, 130.565, 130.686, 128.622, 128.796, 127.63, 125.702, 124.701,
      124.352, 124.97, 125.569, 126.861, 124.505, 122.849, 121.872]
  target_step: 320
  workers:
    compute: [23.2244, 23.4841, 23.4479, 23.2138]
    transfer: [113.847, 113.847, 113.847, 113.847]
    waiting: [1.75144, 1.49169, 1.5279, 1.76201]
  checks: {lateness: 0.0071187, queueing: 0.0631241, port_bytes_over_payload: 1.02384}
evaluation: {value: 119.046}
