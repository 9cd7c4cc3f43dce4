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
  timing: emulated
result:
  id: 9f9a2213507d42ba9699370067a7761b
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432]
    seconds: [4.03991, 7.894, 11.7401, 15.7299, 19.7028, 23.5947, 27.388, 31.1477]
    bytes_sent: [66124884, 132229772, 198318680, 264418820, 330495774, 396611527, 462739706, 528863480]
    value: [0.5712, 0.7022, 0.7318, 0.7574, 0.769, 0.7866, 0.7876, 0.8014]
  target_step: 128
  workers:
    compute: [19.0655, 19.0088, 18.9189, 18.9637, 18.9325, 18.9059, 18.9755, 18.9653, 19.0511]
    transfer: [10.4804, 10.4804, 10.4804, 10.4804, 10.4804, 10.4804, 10.4804, 10.4804, 10.4804]
    waiting: [1.60179, 1.65849, 1.74841, 1.7036, 1.73473, 1.76135, 1.69173, 1.70201, 1.61618]
  checks: {lateness: 0.0, queueing: 0.0837766, port_bytes_over_payload: 1.0463}
evaluation: {value: 0.7893}
