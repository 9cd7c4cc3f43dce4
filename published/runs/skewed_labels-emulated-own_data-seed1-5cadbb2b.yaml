format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 35
spec:
  task:
    name: skewed_labels
    model: {_target_: synclab.lab.tasks.classifiers.LeNet5, optimizer: adam, lr: 0.01, warmup: 0.1}
    data: {_target_: synclab.lab.tasks.images.FashionMNIST, batch_size: 16}
    dataset: fashion_mnist
    partition:
      alpha: 0.3
      amounts: [4.0, 2.0, 1.0, 1.0]
    metric: accuracy
    steps: 400
    search: {tries: 5}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 61706}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true}
    timing_dependent: true
  cluster:
    name: emulated
    nodes: 4
    network: {bandwidth: 0.9256 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 2d1c4fec3fda4b71b1931cf255378397
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [30.7279]
    bytes_sent: [12125537]
    value: [0.8506]
  target_step: 400
  workers:
    compute: [27.7838, 27.6855, 27.7818, 27.6899]
    transfer: [1.37616, 1.37616, 1.37616, 1.37616]
    waiting: [0.656674, 0.754969, 0.65861, 0.750551]
  checks: {lateness: 0.00200717, queueing: 0.0581249, port_bytes_over_payload: 1.45706}
  quality:
    reached: true
    steps: 400.0
    seconds: 30.7279
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.385656, value: 0.8506, seconds: 30.7279, loss_bound: 0.0657116}
    gap: 0.00769156
    ddp_loss: 0.377965
    ddp_value: 0.8562
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 0.8478}
