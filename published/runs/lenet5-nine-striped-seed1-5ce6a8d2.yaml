format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: ff77bd90c2b71716b93581fef6a2545f02950825, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 45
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
    name: striped
    strategy:
      _target_: synclab.GradientSyncStrategy
      route: {_target_: synclab.routes.Striped, interfaces: auto}
      codec: null
    wiring: {ports: 2}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  seed: 1
  timing: emulated
result:
  id: 2cc888e70fbc42d5891f0093997d646e
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144, 160]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736, 23040]
    seconds: [3.76586, 7.51365, 11.2616, 15.0036, 18.7555, 22.5174, 26.2512, 29.9992, 33.7441, 37.4541]
    bytes_sent: [66125198, 132238573, 198341033, 264498908, 330623222, 396712761, 462838962, 529043871, 595170043,
      661274156]
    value: [0.6098, 0.6816, 0.735, 0.7598, 0.7782, 0.7612, 0.7866, 0.796, 0.798, 0.814]
  target_step: 160
  workers:
    compute: [23.8113, 23.8967, 23.7654, 23.7919, 23.8023, 23.8851, 23.897, 23.7614, 23.8315]
    transfer: [12.2516, 12.2516, 12.2516, 12.2516, 12.2516, 12.2516, 12.2516, 12.2516, 12.2516]
    waiting: [1.39122, 1.3058, 1.43704, 1.4106, 1.40023, 1.3174, 1.30549, 1.44112, 1.37099]
  checks: {lateness: 0.000119047, queueing: 0.0496078, port_bytes_over_payload: 1.04656}
evaluation: {value: 0.8043}
