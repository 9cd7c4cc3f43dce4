format: 1
revisions: {emulator: 1, measure: 1, partition: 1, task.fully_connected: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 15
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
    network: {bandwidth: 16.89 Mbit/s, slowness: 16.0}
  timing: emulated
result:
  id: 0bd6fd77c19b4418b4254d9642b496a3
  status: ok
  valid: true
  curve:
    step: [16]
    samples: [16384]
    seconds: [10.4595]
    bytes_sent: [80730210]
    value: [0.7828]
  workers:
    compute: [0.597566, 0.604526, 0.599769, 0.584013]
    transfer: [9.79728, 9.79728, 9.79728, 9.79728]
    waiting: [0.0646919, 0.0577317, 0.0624882, 0.0782445]
  checks: {lateness: 0.0, queueing: 0.0123695, port_bytes_over_payload: 1.03294}
evaluation: {value: 0.7739}
