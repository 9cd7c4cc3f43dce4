format: 1
revisions: {auto: 1, balance: 1, emulator: 1, gradient_sync: 1, length_search: 1, measure: 1, own_data: 1, partial_averaging: 1,
  partition: 1, synchroniser: 1, task.skewed_labels: 1}
environment: {commit.synclab: 1694206c7111438e735c023d4bb6a8a339bd2732, processor: AMD EPYC, cores: '2', memory: 24
    GiB, version.python: 3.11.7, version.torch: 2.13.0+cpu, version.pytorch-lightning: 2.6.6}
wall_seconds: 46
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
  timing: emulated
result:
  id: 46e8a9d7a01142cba63abe9d64a92dc9
  status: ok
  valid: true
  curve:
    step: [400]
    samples: [25600]
    seconds: [30.7691]
    bytes_sent: [12844766]
    value: [0.846]
  target_step: 400
  workers:
    compute: [27.4233, 27.3546, 27.496, 27.6361]
    transfer: [1.55841, 1.55841, 1.55841, 1.55841]
    waiting: [0.699609, 0.768321, 0.62689, 0.486792]
  checks: {lateness: 0.000220529, queueing: 0.0665198, port_bytes_over_payload: 1.37459}
  quality:
    reached: true
    steps: 400.0
    seconds: 30.7691
    obtained: whole
    attempts:
    - {steps: 400, loss: 0.400447, value: 0.846, seconds: 30.7691, loss_bound: 0.0412997}
    gap: 0.00753093
    ddp_loss: 0.392916
    ddp_value: 0.8498
    ideal_seconds: 25.6
    slowness: 50.0
evaluation: {value: 0.8401}
