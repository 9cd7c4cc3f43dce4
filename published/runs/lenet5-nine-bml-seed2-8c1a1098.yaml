format: 1
revisions: {emulator: 1, gradient_sync: 1, measure: 1, routes: 1, synchroniser: 1, task.lenet5: 1}
environment: {commit.synclab: 583534eddb2020c662ef40b631aee5146aa16445, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 42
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
  seed: 2
  timing: emulated
result:
  id: 24ba94cc117c450c8086daaed185c00a
  status: ok
  valid: true
  curve:
    step: [16, 32, 48, 64, 80, 96, 112, 128, 144]
    samples: [2304, 4608, 6912, 9216, 11520, 13824, 16128, 18432, 20736]
    seconds: [3.80328, 7.59878, 11.3565, 15.1347, 18.9235, 22.6956, 26.4819, 30.2964, 34.0592]
    bytes_sent: [65439102, 130863870, 196307634, 261758404, 327183782, 392632560, 458060481, 523514401, 588951069]
    value: [0.5806, 0.6992, 0.7142, 0.7554, 0.779, 0.7778, 0.7948, 0.7976, 0.8092]
  target_step: 144
  workers:
    compute: [21.4678, 21.4067, 21.4468, 21.433, 21.488, 21.3841, 21.381, 21.4022, 21.41]
    transfer: [11.5718, 11.5718, 11.5718, 11.5718, 11.5718, 11.5718, 11.5718, 11.5718, 11.5718]
    waiting: [1.01967, 1.08078, 1.04063, 1.05444, 0.999406, 1.10329, 1.10644, 1.08521, 1.07747]
  checks: {lateness: 6.38797e-05, queueing: 0.0508234, port_bytes_over_payload: 1.03565}
evaluation: {value: 0.7989}
