format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 47
spec:
  task:
    name: lenet5
    model: {_target_: synclab.lab.tasks.classifiers.LeNet5, optimizer: adam, lr: 0.003}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    metric: accuracy
    target: 0.8
    epochs: 1
    snapshot_samples: 2304
    step_time: {fixed: 22 ms, per_sample: 8 ms}
  algorithm:
    name: bml
    strategy: {_target_: synclab.BMLStrategy, interfaces: auto, codec: null}
    wiring: {topology: bcube, ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 1
  timing: emulated
result:
  id: 9c4170d4c8774ba2a6a8cd2a64605ed6
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736, 23040]
    seconds: [3.8233, 7.63973, 11.4254, 15.188, 18.9308, 22.6792, 26.455, 30.2295, 34.0071, 37.7844]
    bytes_sent: [65436598, 130854521, 196280996, 261741252, 327167176, 392605597, 458053667, 523517573, 588956837,
      654401733]
    value: [0.6098, 0.6816, 0.7352, 0.7624, 0.7796, 0.762, 0.787, 0.7952, 0.798, 0.8154]
  target_step: 160
  workers:
    compute: [23.73, 23.7864, 23.8019, 23.8735, 23.8112, 23.7813, 23.7668, 23.7735, 23.8238]
    transfer: [12.8426, 12.8426, 12.8426, 12.8426, 12.8426, 12.8426, 12.8426, 12.8426, 12.8426]
    waiting: [1.21182, 1.15541, 1.13995, 1.06827, 1.13064, 1.16049, 1.17497, 1.1683, 1.118]
  checks: {lateness: 0.0, queueing: 0.0506927, port_bytes_over_payload: 1.03566}
evaluation: {value: 0.8011}
