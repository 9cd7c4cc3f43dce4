format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 34
spec:
  task:
    name: vgg
    model:
      _target_: synclab.lab.tasks.classifiers.VGG
      channels: [8, 16]
      hidden: 128
      optimizer: adam
      lr: 0.003
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    trainer: {limit_train_batches: 24}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
    measured: {batch_size: 16, parameters: 105922}
  algorithm:
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 3.348 Mbit/s, slowness: 12.0}
  seed: 1
  timing: emulated
result:
  id: 4c324a50ec594293986d30e0f2b1efff
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [17.993, 26.9554]
    bytes_sent: [115426284, 173115764]
    value: [0.541, 0.6364]
  workers:
    compute: [3.6162, 3.56483, 3.4759, 3.60896, 3.5703, 3.57049, 3.62412, 3.64452, 3.61124]
    transfer: [23.1326, 23.1326, 23.1326, 23.1326, 23.1326, 23.1326, 23.1326, 23.1326, 23.1326]
    waiting: [0.206598, 0.25797, 0.346895, 0.213842, 0.252496, 0.252305, 0.198681, 0.178279, 0.211554]
  checks: {lateness: 0.0, queueing: 0.0157385, port_bytes_over_payload: 1.06404}
evaluation: {value: 0.6241}
