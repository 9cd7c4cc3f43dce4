format: 1
revisions: {emulator: 1, measure: 1, model_averaging: 1, synchroniser: 1, task.cnn: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 26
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
    nodes: 8
    network: {bandwidth: 1 Gbit/s}
  seed: 1
  timing: emulated
result:
  id: d115e07aa7f54eecbbdbbbf5997003a7
  status: ok
  valid: true
  curve:
    step: [32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448]
    samples: [256, 512, 768, 1024, 1280, 1536, 1792, 2048, 2304, 2560, 2816, 3072, 3328, 3584]
    seconds: [1.4767, 2.94668, 4.46225, 5.95867, 7.44639, 8.91648, 10.386, 11.8705, 13.3219, 14.7654, 16.2101, 17.6607,
      19.1171, 20.5876]
    bytes_sent: [3657852, 7276578, 10885134, 14504910, 18110760, 21716808, 25328678, 28938338, 32544782, 36150434,
      39761959, 43374609, 46980735, 50592320]
    value: [0.1284, 0.2348, 0.386, 0.4504, 0.5686, 0.595, 0.6342, 0.6098, 0.673, 0.6662, 0.6784, 0.691, 0.6882,
      0.7224]
  target_step: 448
  workers:
    compute: [19.9779, 19.8144, 19.7622, 19.9053, 19.8173, 19.8508, 19.85, 19.7815]
    transfer: [0.469349, 0.469349, 0.469349, 0.469349, 0.469349, 0.469349, 0.469349, 0.469349]
    waiting: [0.140368, 0.303928, 0.356067, 0.21301, 0.300948, 0.267532, 0.268343, 0.336756]
  checks: {lateness: 0.00544167, queueing: 0.0307384, port_bytes_over_payload: 1.04685}
evaluation: {value: 0.6974}
