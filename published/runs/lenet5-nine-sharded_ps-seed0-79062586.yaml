format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: ae99950ec26728786671d7ed3aef9fa246cd6b91, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 51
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
    name: sharded_ps
    strategy: {_target_: synclab.GradientSyncStrategy, route: sharded_ps, codec: null}
  cluster:
    name: nine
    nodes: 9
    network: {bandwidth: 25 Mbit/s}
  timing: emulated
result:
  id: 3a2f8c2176404bbabaffc53d6f7a129a
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432]
    seconds: [5.1669, 10.3731, 15.8271, 21.0518, 26.2608, 31.4597, 36.6344, 41.8459]
    bytes_sent: [65397699, 130772356, 196115251, 261484147, 326846249, 392219447, 457610729, 522980279]
    value: [0.5712, 0.7024, 0.7318, 0.757, 0.7692, 0.7882, 0.7868, 0.803]
  target_step: 128
  workers:
    compute: [19.0892, 19.0233, 19.0366, 19.0997, 19.0395, 19.1087, 19.0141, 18.9936, 19.095]
    transfer: [21.3301, 21.3301, 21.3301, 21.3301, 21.3301, 21.3301, 21.3301, 21.3301, 21.3301]
    waiting: [1.4266, 1.49248, 1.47912, 1.41604, 1.47626, 1.4071, 1.5017, 1.52211, 1.42073]
  checks: {lateness: 0.00199821, queueing: 0.0631094, port_bytes_over_payload: 1.03455}
evaluation: {value: 0.7897}
