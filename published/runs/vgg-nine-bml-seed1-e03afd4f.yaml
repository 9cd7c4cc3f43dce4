format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.vgg: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 16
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
    network: {bandwidth: 13.39 Mbit/s, slowness: 3.0}
  seed: 1
  timing: emulated
result:
  id: a42b906508f24753a9b0beab1e62679c
  status: ok
  valid: true
  curve:
    step: [16, 24]
    samples: [2304, 3456]
    seconds: [6.55577, 9.78707]
    bytes_sent: [113891237, 170846976]
    value: [0.541, 0.6364]
  workers:
    compute: [3.6209, 3.6212, 3.6427, 3.61738, 3.65339, 3.6572, 3.59153, 3.57671, 3.63097]
    transfer: [5.97906, 5.97906, 5.97906, 5.97906, 5.97906, 5.97906, 5.97906, 5.97906, 5.97906]
    waiting: [0.187107, 0.186811, 0.165307, 0.190622, 0.154613, 0.150803, 0.216473, 0.231297, 0.177034]
  checks: {lateness: 0.0, queueing: 0.0423614, port_bytes_over_payload: 1.0501}
evaluation: {value: 0.6241}
