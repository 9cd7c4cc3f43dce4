format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 142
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
    search: {first: 1.4, tries: 1}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 61706}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true}
    timing_dependent: true
  cluster:
    name: slowest_first
    nodes: 4
    speeds: [0.25, 0.5, 1.0, 1.0]
    network: {bandwidth: 0.6622 Mbit/s, slowness: 50.0}
  seed: 1
  timing: emulated
result:
  id: 2622e9409c064f2098d77376f579f630
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [35840]
    seconds: [137.763]
    bytes_sent: [38942306]
    value: [0.8588]
  target_step: 560
  workers:
    compute: [133.435, 132.21, 132.202, 132.162]
    transfer: [2.8745, 2.8745, 2.8745, 2.8745]
    waiting: [0.333704, 1.55835, 1.56684, 1.60666]
  checks: {lateness: 0.00180536, queueing: 0.0164154, port_bytes_over_payload: 1.28029}
  quality:
    reached: true
    steps: 560.0
    seconds: 137.763
    obtained: whole
    attempts:
    - {steps: 560, loss: 0.378135, value: 0.8588, seconds: 137.763, loss_bound: 0.0671253}
    gap: 0.000170171
    ddp_loss: 0.377965
    ddp_value: 0.8562
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 0.8582}
