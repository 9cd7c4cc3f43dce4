format: 1
revisions: {emulator: 1, measure: 1, task.ptb_word: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 132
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
  seed: 1
  timing: emulated
result:
  id: c77cb8d2d2cf45dd8949e0cd7f5b990b
  status: ok
  valid: true
  curve:
    step: [10, 20, 30, 40, 50, 60, 70, 80, 90, 100, 110, 120, 130, 140, 150, 160, 170, 180, 190, 200, 210, 220,
      230, 240, 250, 260, 270, 280, 290, 300]
    samples: [320, 640, 960, 1280, 1600, 1920, 2240, 2560, 2880, 3200, 3520, 3840, 4160, 4480, 4800, 5120, 5440,
      5760, 6080, 6400, 6720, 7040, 7360, 7680, 8000, 8320, 8640, 8960, 9280, 9600]
    seconds: [4.22089, 8.36231, 12.4698, 16.5763, 20.6604, 24.7595, 28.8722, 32.9857, 37.0848, 41.1752, 45.2891,
      49.3872, 53.4774, 57.6017, 61.6996, 65.8003, 69.9112, 74.0135, 78.1288, 82.2342, 86.3445, 90.4638, 94.578,
      98.6839, 102.816, 106.926, 111.035, 115.135, 119.254, 123.363]
    bytes_sent: [80456370, 160952808, 241405428, 321860160, 402314640, 482770692, 563222652, 643677780, 724131852,
      804585396, 885038742, 965493606, 1045949460, 1126398704, 1206855372, 1287308982, 1367747368, 1448214750, 1528668426,
      1609122762, 1689577230, 1770026484, 1850482478, 1930934504, 2011384750, 2091834268, 2172288142, 2252741098,
      2333191012, 2413639738]
    value: [342.458, 253.45, 227.614, 205.175, 188.537, 180.702, 172.281, 165.084, 166.132, 160.48, 159.144, 154.608,
      150.636, 144.757, 143.709, 139.424, 135.209, 132.212, 128.44, 128.818, 128.852, 126.867, 125.207, 124.808,
      123.404, 123.258, 122.908, 122.659, 122.219, 121.059]
  target_step: 300
  workers:
    compute: [21.6811, 21.7423, 21.7631, 21.6052]
    transfer: [100.723, 100.723, 100.723, 100.723]
    waiting: [0.959525, 0.898327, 0.877488, 1.03539]
  checks: {lateness: 0.00041001, queueing: 0.0305547, port_bytes_over_payload: 1.02438}
evaluation: {value: 120.542}
