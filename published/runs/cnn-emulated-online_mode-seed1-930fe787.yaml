format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 29
spec:
  task:
    name: cnn
    model: {_target_: synclab.lab.tasks.lenet.LeNet, local_gradient: torch, graphed: true, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.7
    epochs: 1
    snapshot_samples: 256
    step_time: {fixed: 34 ms, per_sample: 7.25 ms}
  algorithm:
    name: online_mode
    strategy: {_target_: synclab.ModelAveragingStrategy, every: 32}
    python: 'Trainer(strategy=synclab.ModelAveragingStrategy(every=32))  # with batch_size=1'
    model: {lr: 0.001}
    data: {batch_size: 1}
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 1 Gbit/s}
  seed: 1
  timing: emulated
result:
  id: 4a7693c2a1d547e6aa0270134c916714
  status: ok
  valid: true
  curve:
    step: [64, 128, 192, 256, 320, 384, 448, 512]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048]
    seconds: [2.87383, 5.74225, 8.60989, 11.4525, 14.3013, 17.1469, 19.9843, 22.8436]
    bytes_sent: [3073068, 6138313, 9187969, 12249915, 15299163, 18350193, 21400290, 24448686]
    value: [0.3338, 0.4922, 0.621, 0.6088, 0.6814, 0.6924, 0.661, 0.7062]
  target_step: 512
  workers:
    compute: [22.5905, 22.5637, 22.567, 22.548]
    transfer: [0.19394, 0.19394, 0.19394, 0.19394]
    waiting: [0.0591844, 0.0859875, 0.0826711, 0.101677]
  checks: {lateness: 0.000100225, queueing: 0.0304287, port_bytes_over_payload: 1.032}
evaluation: {value: 0.6915}
