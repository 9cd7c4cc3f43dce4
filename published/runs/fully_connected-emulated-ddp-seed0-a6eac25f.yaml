format: 1
revisions: {emulator: 1, measure: 1, partition: 1, task.fully_connected: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 20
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
    network: {bandwidth: 11.26 Mbit/s, slowness: 24.0}
  timing: emulated
result:
  id: 4445fea434724702aa90bd6eea531747
  status: ok
  valid: true
  curve:
    step: [16]
    samples: [16384]
    seconds: [15.4745]
    bytes_sent: [81924744]
    value: [0.7828]
  workers:
    compute: [0.588241, 0.591652, 0.605917, 0.597399]
    transfer: [14.8195, 14.8195, 14.8195, 14.8195]
    waiting: [0.0667838, 0.0633726, 0.0491079, 0.0576254]
  checks: {lateness: 0.0, queueing: 0.0196202, port_bytes_over_payload: 1.04822}
evaluation: {value: 0.7739}
