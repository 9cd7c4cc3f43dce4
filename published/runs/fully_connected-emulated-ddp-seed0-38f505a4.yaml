format: 1
revisions: {emulator: 1, measure: 1, partition: 1, task.fully_connected: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 6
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
    network: {bandwidth: 67.54 Mbit/s, slowness: 4.0}
  timing: emulated
result:
  id: ad8be695ed104a958d8ae02b9fbb265b
  status: ok
  valid: true
  curve:
    step: [16]
    samples: [16384]
    seconds: [3.15227]
    bytes_sent: [80145648]
    value: [0.7828]
  workers:
    compute: [0.599721, 0.590028, 0.585321, 0.58244]
    transfer: [2.52154, 2.52154, 2.52154, 2.52154]
    waiting: [0.0310119, 0.0407053, 0.0454122, 0.0482928]
  checks: {lateness: 0.0, queueing: 0.0351436, port_bytes_over_payload: 1.02546}
evaluation: {value: 0.7739}
