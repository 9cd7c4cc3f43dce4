format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 39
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
  timing: emulated
result:
  id: 00e3f81a7f394bae8a066f9f82a4b40b
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432]
    seconds: [3.83687, 7.70693, 11.5636, 15.4032, 19.2087, 23.1001, 26.9334, 30.7679]
    bytes_sent: [65436634, 130853327, 196258936, 261665302, 327072346, 392469586, 457882599, 523317039]
    value: [0.5712, 0.7024, 0.7318, 0.757, 0.7692, 0.7888, 0.7864, 0.8032]
  target_step: 128
  workers:
    compute: [18.976, 18.8439, 18.9904, 19.0294, 18.9799, 19.0207, 19.0565, 19.091, 19.0408]
    transfer: [10.6186, 10.6186, 10.6186, 10.6186, 10.6186, 10.6186, 10.6186, 10.6186, 10.6186]
    waiting: [1.17322, 1.30538, 1.15882, 1.11987, 1.16937, 1.12853, 1.09273, 1.05827, 1.10843]
  checks: {lateness: 0.0, queueing: 0.0658277, port_bytes_over_payload: 1.03529}
evaluation: {value: 0.7895}
