format: 1
revisions: {auto: 1, balance: 1, elastic: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1,
  partial_averaging: 1, partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 164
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
    search: {first: 1.4}
    epochs: 10
    step_time: {fixed: 8 ms, per_sample: 3.5 ms}
    measured: {batch_size: 16, parameters: 61706}
  algorithm:
    name: own_data
    strategy: {_target_: synclab.AutoStrategy, lossy: true, own_data: true, elastic: true}
    timing_dependent: true
  cluster:
    name: rebooting
    nodes: 4
    network: {bandwidth: 0.9256 Mbit/s, slowness: 50.0}
    faults:
    - {node: 0, start: 8000 ms, end: 13000 ms}
    coordinator: true
  seed: 2
  timing: emulated
result:
  id: a25f1c82a391419eb05f1cab69555699
  status: ok
  valid: true
  curve:
    step: [687]
    samples: [32976]
    seconds: [55.1097]
    bytes_sent: [21026092]
    value: [0.8594]
  target_step: 687
  workers:
    compute: [0.0, 43.7738, 43.7672, 43.8097]
    transfer: [0.635577, 5.19097, 5.19097, 5.19097]
    waiting: [53.5918, 5.26255, 5.26915, 5.22665]
  checks: {lateness: 0.00167977}
  quality:
    reached: true
    steps: 641.284
    seconds: 51.6894
    obtained: whole
    attempts:
    - {steps: 560, loss: 0.399014, value: 0.851, seconds: 46.3006}
    - {steps: 609, loss: 0.393168, value: 0.8536, seconds: 49.2741}
    - {steps: 687, loss: 0.385083, value: 0.8594, seconds: 55.1097}
    gap: 0.00533032
    ddp_loss: 0.379752
    ddp_value: 0.8558
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 0.8561}
