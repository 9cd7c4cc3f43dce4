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
  seed: 2
  timing: emulated
result:
  id: 334af13c63bf4132bc67efb68e07dda2
  status: ok
  valid: true
  curve:
    step: [560]
    samples: [35840]
    seconds: [137.93]
    bytes_sent: [38581689]
    value: [0.8524]
  workers:
    compute: [133.502, 132.878, 132.816, 132.883]
    transfer: [2.86718, 2.86718, 2.86718, 2.86718]
    waiting: [0.412557, 1.03669, 1.09825, 1.03202]
  checks: {lateness: 0.00191603, queueing: 0.0186366, port_bytes_over_payload: 1.28068}
  quality:
    reached: false
    steps: 560.0
    seconds: 137.93
    obtained: whole
    attempts:
    - {steps: 560, loss: 0.400462, value: 0.8524, seconds: 137.93, loss_bound: 0.0528739}
    gap: 0.0207099
    ddp_loss: 0.379752
    ddp_value: 0.8558
    ideal_seconds: 35.7818
    slowness: 50.0
evaluation: {value: 0.847}
