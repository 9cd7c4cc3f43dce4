format: 1
revisions: {emulator: 1, measure: 1, partition: 1, task.fully_connected: 1}
environment: {commit.synclab: d6617821d9c140bd0505a842e40ac897886c54d9, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 9
spec:
  task:
    name: fully_connected
    model:
      _target_: synclab.lab.tasks.classifiers.MLP
      widths: [784, 256, 10]
      optimizer: adam
      lr: 0.001
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 256}
    trainer: {limit_train_batches: 16}
    dataset: fashion_mnist
    partition: {alpha: 1000.0}
    metric: accuracy
    target: 0.87
    epochs: 1
    stop_at_target: false
    snapshot_samples: 16384
    step_time: {fixed: 8 ms, per_sample: 0.11 ms}
    measured: {batch_size: 256, parameters: 203530}
  algorithm:
    name: ddp
    strategy: {_target_: pytorch_lightning.strategies.DDPStrategy}
    baseline: true
    python: Trainer(strategy="ddp")
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 33.77 Mbit/s, slowness: 8.0}
  timing: emulated
result:
  id: 12bb191aeeae4bf6ac8e028c653fb11c
  status: ok
  valid: true
  curve:
    step: [16]
    samples: [16384]
    seconds: [5.53732]
    bytes_sent: [80143206]
    value: [0.7828]
  workers:
    compute: [0.590601, 0.591105, 0.583823, 0.584601]
    transfer: [4.90499, 4.90499, 4.90499, 4.90499]
    waiting: [0.0417284, 0.0412243, 0.0485072, 0.0477284]
  checks: {lateness: 0.0, queueing: 0.0238923, port_bytes_over_payload: 1.02543}
evaluation: {value: 0.7739}
